import type { Journal } from '../journal/journal.js';

/** Numbers deliveries. It follows the clock, so it keeps rising after a lost journal, and outruns one set back. */
export function arrivalCounter(journal: Journal): () => number {
  const counters = journal.table<number>('@counter');
  let last = counters.get('arrival') ?? 0;
  return () => {
    last = Math.max(last + 1, Date.now() * 1000);
    counters.put('arrival', last);
    return last;
  };
}
