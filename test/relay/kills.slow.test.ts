import { randomInt } from 'node:crypto';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { ownWorld } from '../support/hooks.js';
import { until } from '../support/wait.js';

const FILES = 2000;
const KILLS_EACH = 4;
const seed = Number(process.env.KILL_SEED ?? randomInt(2 ** 31));

const bodyOf = (index) => `${index} `.padEnd(1024, String(index % 10));

test(
  `2,000 files arrive once, whole and in order through SIGKILLs of both relays and the hub (KILL_SEED=${seed})`,
  { timeout: 180_000 },
  async () => {
    const world = await ownWorld();
    const { a, b, alice, bob } = await world.team().pair();
    const { hub } = world;
    const victims = {
      sender: { kill: () => a.relay.stop('SIGKILL'), start: () => a.startRelay() },
      receiver: { kill: () => b.relay.stop('SIGKILL'), start: () => b.startRelay() },
      'hub alone': { kill: () => hub.child.stop('SIGKILL'), start: () => hub.start() },
      'hub and server': { kill: () => hub.crash(), start: () => hub.start() },
    };
    const turns = Object.keys(victims).flatMap((name) => Array(KILLS_EACH).fill(name));
    const [order] = fc.sample(fc.shuffledSubarray(turns, { minLength: turns.length }), { seed, numRuns: 1 });
    const shareOfFiles = Math.floor(FILES / turns.length);
    const moments = fc.sample(fc.noBias(fc.integer({ min: 1, max: shareOfFiles - 21 })), {
      seed,
      numRuns: turns.length,
    });

    // Bob deletes each file as he reads it, so the inbox can never tell the relay what it has delivered.
    const read = [];
    const reading = setInterval(() => {
      // Only what two listings agree on: one listing may miss a file that arrives while it runs, and show a later one.
      const newest = bob.list('inbox/new').at(-1) ?? '';
      for (const name of bob.list('inbox/new')) if (name <= newest) read.push(bob.consume(name));
    }, 1);
    onTestFinished(() => clearInterval(reading));

    let written = 0;
    const writeOne = () => alice.drop({ to: 'bob', body: bodyOf(written++) });
    for (const [turn, name] of order.entries()) {
      // The kill comes while files are being written, sent and delivered.
      const killAt = written + moments[turn];
      await until('the moment', () => writeOne() && written >= killAt, { everyMs: 1 });
      await victims[name].kill();
      const firstAfterKill = written;
      while (written < (turn + 1) * shareOfFiles) writeOne();
      await victims[name].start();
      await until(`mail to flow after killing the ${name}`, () => read.length > firstAfterKill, {
        everyMs: 2,
      });
    }
    await until('every file in sent/', () => alice.list('sent').length >= FILES);
    // Anything doubled would come before this.
    alice.drop({ to: 'bob', body: 'last' });
    await until('the last message', () => read.at(-1).includes('"last"'));

    const messages = read.slice(0, -1).map((text) => JSON.parse(text));
    expect(messages.map(({ body }) => parseInt(body))).toEqual([...Array(FILES).keys()]);
    expect(messages.filter(({ body }, index) => body !== bodyOf(index))).toEqual([]);
    expect(alice.list('failed')).toEqual([]);
  },
);
