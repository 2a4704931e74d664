/** Rejects with `message` once the time is up. The work itself goes on. */
export function within<T>(ms: number, message: string, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(message)), ms);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
