/** Like `Promise.all`, but it leaves nothing running behind a failure. */
export async function allFinished<T>(jobs: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(jobs);
  return Promise.all(jobs);
}

/**
 * The first attempt to succeed. Each starts once the one before has failed or had a head start, so an address
 * that never answers costs little. If all fail, it throws the first one's error.
 */
export function firstToSucceed<T>(
  attempts: (() => Promise<T>)[],
  { headStartMs, discard }: { headStartMs: number; discard: (late: T) => void },
): Promise<T> {
  return new Promise((resolve, reject) => {
    const errors: Error[] = [];
    let [started, failed, hasWinner] = [0, 0, false];
    let timer: NodeJS.Timeout | undefined;
    function startNext(): void {
      clearTimeout(timer);
      const [index, attempt] = [started, attempts[started++]];
      if (!attempt || hasWinner) return;
      if (started < attempts.length) timer = setTimeout(startNext, headStartMs);
      attempt().then(
        (result) => {
          clearTimeout(timer);
          if (hasWinner) discard(result);
          else resolve(result);
          hasWinner = true;
        },
        (error: unknown) => {
          errors[index] = error as Error;
          if (++failed === attempts.length) reject(errors[0] ?? (error as Error));
          else startNext();
        },
      );
    }
    startNext();
  });
}
