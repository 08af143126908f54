import { randomBytes } from 'node:crypto';
import { draftIn, parseFile } from '../../dist/layouts/plain/plain-format.js';
import { numbered, until } from '../../test/support/wait.js';
import { memoryOf, WITHOUT_PROC } from '../support/programs.js';
import { alternate } from '../support/rounds.js';

const ROWS = 150_000;
const LEVELS = 3_000_000;
const BODIES = 50;

function msFor(work) {
  const startedAt = performance.now();
  work();
  return performance.now() - startedAt;
}

export async function measure(world, { rounds }) {
  const data = numbered(ROWS, 'row ').map((name, id) => ({ id, name, ok: true }));
  const rows = JSON.stringify({ to: 'bob', body: '', data });
  const deep = `{"to":"bob","body":"","data":${'['.repeat(LEVELS)}${']'.repeat(LEVELS)}}`;
  // Just within the limit of 8 MiB, and not to be compressed.
  const body = randomBytes(6 * 2 ** 20 - 100).toString('base64');
  const { files } = await alternate(rounds, {
    async files() {
      const bytes = Buffer.from(rows);
      const readMs = msFor(() => draftIn(parseFile(bytes, { jsonDepth: 64 }), 'alice'));
      const cost = readMs / msFor(() => JSON.parse(rows));
      const { a, b, alice, bob } = await world.team().connectedPair();
      const name = alice.drop(deep);
      const startedAt = performance.now();
      await alice.failure(name);
      const refusalMs = performance.now() - startedAt;
      for (let count = 0; count < BODIES; count++) alice.drop({ to: 'bob', body });
      await until('every body', () => bob.list('inbox/new').length === BODIES, {
        timeoutMs: 300_000,
        everyMs: 100,
      });
      const peaks = WITHOUT_PROC ? [0] : [a, b].map(({ relay }) => memoryOf(relay.process.pid).peak);
      await world.tidy();
      return { cost, refusalMs, memory: Math.max(...peaks) };
    },
  });
  const memory = `Either relay's peak memory for ${BODIES} bodies of 8 MiB`;
  return [
    {
      measure: 'Reading a file with 150,000 rows of data',
      ours: files.cost,
      unit: 'times JSON.parse',
      atMost: 5,
    },
    { measure: 'Refusing a file nested 3 million deep', ours: files.refusalMs, unit: 'ms', atMost: 1000 },
    WITHOUT_PROC
      ? { measure: memory, skipped: WITHOUT_PROC }
      : { measure: memory, ours: files.memory, unit: 'MB', atMost: 300 },
  ];
}
