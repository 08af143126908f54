// Preloaded into a relay, which knows nothing of it. STEPS_CRASH arms it from the start, and a message does so later.
import './files.js';
import './hub.js';
import { tablesWithRecords } from './journal.js';
import { arm, stepsUnderWay } from './recorder.js';

if (process.env.STEPS_CRASH) arm(JSON.parse(process.env.STEPS_CRASH));

process.on('message', async (request) => {
  if ('crash' in request) arm(request.crash);
  const tables = await tablesWithRecords();
  process.send({ tables, isBusy: stepsUnderWay() > 0 });
});
process.channel?.unref();
