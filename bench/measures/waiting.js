// What mail costs while it waits: for a recipient that is offline, for an acknowledgement, or for the hub.
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '../../test/support/proxy.js';
import { numbered, until } from '../../test/support/wait.js';
import { memoryOf, WITHOUT_PROC } from '../support/programs.js';
import { median, untilQuiet } from '../support/rounds.js';

const LONG = { timeoutMs: 600_000, everyMs: 200 };

async function idleSender(world, what, messagesFor) {
  const team = world.team();
  const crowd = numbered(25, 'agent');
  const a = await team.host('a', ['alice']);
  await team.host('b', crowd);
  const proxy = await startProxy(world, world.hub.addresses.nats);
  await a.reachNatsAt(proxy.address);
  await a.startRelay();
  const alice = a.mailbox('alice');
  for (const message of messagesFor(crowd)) await alice.has('sent', alice.drop(message));
  // Each copy is checked once soon after it is stored.
  await sleep(15_000);
  const before = proxy.bytesDown;
  await sleep(45_000);
  return {
    measure: `An idle sender's downloads while ${what}`,
    ours: (proxy.bytesDown - before) / 45,
    unit: 'bytes/s',
    atMost: 1000,
  };
}

async function acknowledging(world, count) {
  const ci = await world.team().client('ci');
  for (let sent = 0; sent < count; sent += 50)
    await Promise.all(numbered(50).map((body) => ci.send({ to: 'ci', body })));
  const messages = [];
  for await (const message of ci.receive()) if (messages.push(message) === 200) break;
  await untilQuiet();
  const times = [];
  for (const message of messages) {
    const startedAt = performance.now();
    await message.ack();
    times.push(performance.now() - startedAt);
  }
  return median(times);
}

async function hubAway(world) {
  const measure = "A relay's memory with the hub away, after 60,000 messages and as many receipts";
  if (WITHOUT_PROC) return { measure, skipped: WITHOUT_PROC };
  const team = world.team();
  const a = await team.host('a', ['alice', 'ann']);
  await team.host('b', ['bob']);
  await world.hub.child.stop();
  const { pid } = (await a.startRelay()).process;
  const [alice, ann] = [a.mailbox('alice'), a.mailbox('ann')];
  const memory = [];
  for (let thousands = 0; thousands < 60; thousands++) {
    for (const body of numbered(1000)) alice.drop({ to: ['bob', 'ann'], body });
    await until('a thousand', () => ann.list('inbox/new').length === 1000, LONG);
    for (const file of ann.list('inbox/new')) ann.consume(file);
    memory.push(memoryOf(pid).now);
  }
  return {
    measure,
    ours: median(memory.slice(50)),
    unit: 'MB',
    beside: 'after 20,000',
    theirs: median(memory.slice(10, 20)),
    atMost: 1.2,
  };
}

export async function measure(world) {
  const body = 'x'.repeat(400_000);
  const idle = await Promise.all([
    idleSender(world, 'a 400 KB broadcast waits for 25', (crowd) => [{ to: crowd, body }]),
    idleSender(world, '25 messages of 400 KB wait', (crowd) => crowd.map((to) => ({ to, body }))),
  ]);
  await world.tidy();
  const [few, many] = [await acknowledging(world, 300), await acknowledging(world, 10_000)];
  const ack = {
    measure: 'An ack with 10,000 waiting',
    ours: many,
    unit: 'ms',
    beside: 'with 300',
    theirs: few,
    atMost: 1.3,
  };
  return [...idle, ack, await hubAway(world)];
}
