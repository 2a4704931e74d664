/** Something about the cluster that a question rests on. Only a known fact has a value to pass a check with. */
export type Fact<T> = { is: 'known'; value: T } | { is: 'unreadable'; why: string } | { is: 'not-asked' };

export const known = <T>(value: T): Fact<T> => ({ is: 'known', value });

export const unreadable = (why: string): Fact<never> => ({ is: 'unreadable', why });

export const NOT_ASKED: Fact<never> = { is: 'not-asked' };

/** For recording and wording. A decision must tell a missing value from an unknown one, so it looks at `is`. */
export const valueOf = <T>(fact: Fact<T>): T | undefined => (fact.is === 'known' ? fact.value : undefined);
