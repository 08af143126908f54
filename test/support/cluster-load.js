import { setTimeout } from 'node:timers/promises';
import { until } from './wait.js';

/** Mail between two relays, mail from a token to a token, and tasks that three workers race for, until it is stopped. */
export function startLoad(world, { alice, bob, tokens }) {
  const [lead, reader, ...workers] = ['lead', 'reader', 'ci', 'ci', 'ci'].map((name) =>
    world.client({ token: tokens[name], timeoutMs: 60_000 }),
  );
  const seen = { files: [], sent: [], received: [], added: [], results: [], claims: [] };
  const stopping = new AbortController();
  const { signal } = stopping;
  let isSending = true;
  const whileSending = async (step) => {
    for (let count = 0; isSending; count++) await step(count);
  };
  const unlessStopped = (error) => (signal.aborted ? undefined : Promise.reject(error));
  const senders = [
    whileSending(async (count) => {
      alice.drop({ to: 'bob', body: `file ${count}` });
      seen.files.push(`file ${count}`);
      await setTimeout(25);
      await until('room', () => seen.files.length - bob.list('inbox/new').length < 5 || !isSending, {
        everyMs: 50,
        timeoutMs: 60_000,
      });
    }),
    whileSending(async (count) => {
      await lead.send({ to: 'reader', body: `mail ${count}` });
      seen.sent.push(`mail ${count}`);
      seen.added.push((await lead.tasks.create({ subject: `task ${count}`, maxAttempts: 20 })).id);
      await until(
        'room',
        () => seen.added.length - Math.min(seen.results.length, seen.received.length) < 5 || !isSending,
        {
          everyMs: 50,
          timeoutMs: 60_000,
        },
      );
    }),
  ];
  async function read() {
    for await (const message of reader.receive({ signal })) {
      seen.received.push(message.body);
      await message.ack();
    }
  }
  async function work(client) {
    for (;;) {
      const task = await client.tasks.claim({ waitMs: 2000, ttlMs: 60_000, signal });
      if (!task) continue;
      seen.claims.push(task.id);
      await client.tasks.complete(task, { result: 'done' });
      seen.results.push(task.id);
    }
  }
  const readers = [read(), ...workers.map(work)].map((job) => job.catch(unlessStopped));
  const failure = Promise.all([...senders, ...readers]);
  const counts = () => [bob.list('inbox/new').length, seen.received.length, seen.results.length];
  return {
    seen,
    /** Resolves once a file, a message and a task that were begun after this call have each come through. */
    async flows(onArrival = () => undefined) {
      const begun = { files: seen.files.length, mail: seen.sent.length + 1, tasks: seen.added.length + 1 };
      const arrivals = Object.entries(begun).map(([kind, count], at) =>
        until(`${kind} to flow`, () => counts()[at] > count, { timeoutMs: 60_000, everyMs: 100 }).then(() =>
          onArrival(kind),
        ),
      );
      await Promise.race([failure, Promise.all(arrivals)]);
    },
    async finish() {
      isSending = false;
      await Promise.all(senders);
      const wanted = [seen.files.length, seen.sent.length, seen.added.length];
      await until('the rest', () => counts().every((count, at) => count >= wanted[at]));
      stopping.abort();
      await failure;
    },
  };
}
