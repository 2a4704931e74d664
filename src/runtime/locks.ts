/** Runs the tasks of one key one after another. Only spares conflicts within a replica: safety rests on the API server. */
export type WithLock = <T>(key: string, task: () => Promise<T>) => Promise<T>;

export function createLocks(): WithLock {
  const tails = new Map<string, Promise<unknown>>();
  return (key, task) => {
    const result = (tails.get(key) ?? Promise.resolve()).then(task);
    const tail: Promise<unknown> = result
      .catch(() => undefined)
      .then(() => tails.get(key) === tail && tails.delete(key));
    tails.set(key, tail);
    return result;
  };
}
