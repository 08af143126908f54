// Judges these events. `store` is "mail" or "blobs".
//   full     {store}           the hub has refused a message for want of room
//   measured {store, share}    how much of it is in use, once everybody reads again
import { groupBy, only } from './events.js';

/** Blobs may stay longer than their mail: an upload that was cut off, and the answer to a question. */
const DRAINED_BELOW = { mail: 0.1, blobs: 0.75 };

export function checkStores(events) {
  const fullStores = [];
  for (const [store, story] of groupBy(only(events, 'full', 'measured'), (event) => event.store)) {
    const { share = 1 } = story.at(-1);
    if (share >= DRAINED_BELOW[store]) fullStores.push(`${store}: ${Math.round(100 * share)}% is in use`);
  }
  return { found: { fullStores } };
}
