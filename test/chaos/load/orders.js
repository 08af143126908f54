import { recorderTo } from '../history.js';

// An agent's process does not outlive the run.
process.on('disconnect', () => process.exit());

/** What the run has told this process. */
export const orders = JSON.parse(process.env.CHAOS_ORDERS);
export const record = recorderTo(orders.history);

/** Answers the run once the handler of its request has finished. */
export function obey(handlers) {
  process.on('message', async ({ request, value, serial }) => {
    await handlers[request](value);
    process.send({ serial });
  });
  console.log('{"event":"ready"}');
}
