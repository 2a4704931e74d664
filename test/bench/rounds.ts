export function quantile(values: number[], share: number) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))]!;
}

export const median = (values: number[]) => quantile(values, 0.5);

/** Gives each side one turn a round, starting one further each time, so that drift in the machine falls on all alike. */
export async function interleave<Name extends string, T>(rounds: number, sides: Record<Name, () => Promise<T>>) {
  const names = Object.keys(sides) as Name[];
  const results = Object.fromEntries(names.map((name) => [name, [] as T[]])) as Record<Name, T[]>;
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < names.length; turn++) {
      const name = names[(round + turn) % names.length]!;
      results[name].push(await sides[name]());
    }
  }
  return results;
}

/** The median of each round's own ratio. */
export const ratioOf = (ours: number[], theirs: number[]) => median(ours.map((value, round) => value / theirs[round]!));
