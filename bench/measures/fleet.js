// One team of 20 hosts with 25 agents each, all on this machine.
import assert from 'node:assert/strict';
import { readFileSync, renameSync, watch } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { numbered, until } from '../../test/support/wait.js';
import { memoryOf, watchCpu, WITHOUT_PROC } from '../support/programs.js';
import { alternate, median, quantile, untilQuiet } from '../support/rounds.js';

const [HOSTS, AGENTS_EACH, PER_SECOND, SECONDS, BURST_EACH] = [20, 25, 50, 10, 10];
const PATIENCE = { timeoutMs: 600_000 };

/** Each agent reads its mail as it comes and files it. Returns when each body arrived. */
function startReading(world, mailboxes) {
  const arrivals = new Map();
  for (const mailbox of mailboxes) {
    const read = () => {
      for (const name of mailbox.list('inbox/new')) {
        const key = `${JSON.parse(mailbox.read('inbox/new', name)).body.trim()} ${mailbox.name}`;
        assert(!arrivals.has(key), `${key} arrived twice`);
        arrivals.set(key, performance.now());
        renameSync(mailbox.path('inbox/new', name), mailbox.path('inbox/completed', name));
      }
    };
    world.closeLater(watch(mailbox.path('inbox/new'), read));
  }
  return arrivals;
}

export async function measure(world, { rounds }) {
  const fleet = `${HOSTS} hosts, ${HOSTS * AGENTS_EACH} agents`;
  if (WITHOUT_PROC) return [{ measure: fleet, skipped: WITHOUT_PROC }];
  const [team, hosts, mailboxes] = [world.team(), [], []];
  for (const name of numbered(HOSTS, 'host')) {
    hosts.push(await team.host(name));
    mailboxes.push(...(await hosts.at(-1).mount(numbered(AGENTS_EACH, `${name}-agent`))));
  }
  for (const host of hosts) await host.startRelay();
  const arrivals = startReading(world, mailboxes);
  let sent = 0;

  /** From each agent in turn, to one on another host. */
  function send(to) {
    const [n, count] = [sent++, mailboxes.length];
    const away = AGENTS_EACH + ((n * 7) % (count - 2 * AGENTS_EACH));
    const names = to ? mailboxes.filter((_, at) => at !== n % count) : [mailboxes[(n + away) % count]];
    const at = performance.now();
    mailboxes[n % count].drop({ to: to ?? names[0].name, body: String(n).padEnd(1024) });
    return names.map(({ name }) => ({ key: `${n} ${name}`, at }));
  }
  async function delaysOf(copies) {
    await until('every copy', () => copies.every(({ key }) => arrivals.has(key)), PATIENCE);
    return copies.map(({ key, at }) => arrivals.get(key) - at);
  }

  async function turn() {
    const pids = [world.hub.child.process.pid, world.hub.serverPid()];
    const [hubCpu, relayCpu] = [pids, hosts.map(({ relay }) => relay.process.pid)].map((some) =>
      some.map(watchCpu),
    );
    await sleep(1000 * SECONDS);
    const idle = { hub: hubCpu[0](), server: hubCpu[1](), relay: median(relayCpu.map((cpu) => cpu())) };
    const [steady, busyCpu] = [[], pids.map(watchCpu)];
    for (const startedAt = performance.now(); steady.length < PER_SECOND * SECONDS;) {
      await sleep(startedAt + (1000 * steady.length) / PER_SECOND - performance.now());
      steady.push(...send());
    }
    const delays = await delaysOf(steady);
    const busy = { busyHub: busyCpu[0](), busyServer: busyCpu[1]() };
    await untilQuiet();
    const broadcast = Math.max(...(await delaysOf(send('*'))));
    await untilQuiet();
    const startedAt = performance.now();
    const burst = await delaysOf(numbered(BURST_EACH * mailboxes.length).flatMap(() => send()));
    const rate = (1000 * burst.length) / (performance.now() - startedAt);
    return { ...idle, ...busy, p50: median(delays), p99: quantile(delays, 0.99), broadcast, rate };
  }

  const { all } = await alternate(rounds, { all: turn });
  const roster = JSON.stringify(JSON.parse(readFileSync(join(hosts[0].home, `rosters/${team.name}.json`))));
  const [core, steady] = ['% of a core', `${PER_SECOND} messages/s`];
  return [
    [`${fleet}, ${steady}: p50`, all.p50, 'ms'],
    ['p99', all.p99, 'ms'],
    ["The hub's process meanwhile", all.busyHub, core],
    ['nats-server meanwhile', all.busyServer, core],
    ['A broadcast, until the last has it', all.broadcast, 'ms'],
    [`Every agent sends ${BURST_EACH} at once`, all.rate, 'files/s'],
    ["Idle: the hub's process", all.hub, core],
    ['Idle: nats-server', all.server, core],
    ['Idle: a relay', all.relay, core],
    ["A relay's peak", Math.max(...hosts.map(({ relay }) => memoryOf(relay.process.pid).peak)), 'MB'],
    ["nats-server's peak", memoryOf(world.hub.serverPid()).peak, 'MB'],
    ['The roster', roster.length / 1000, 'kB'],
  ].map(([measure, ours, unit]) => ({ measure, ours, unit }));
}
