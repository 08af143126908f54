// Kills each of three hubs in turn, with its server, and times how soon files, mail and tasks come through again.
import assert from 'node:assert/strict';
import { whyOutOfSync } from '../../dist/broker/server/system-link.js';
import { HubHome } from '../../dist/hub/node/hub-home.js';
import { startLoad } from '../../test/support/cluster-load.js';
import { until } from '../../test/support/wait.js';
import { median } from '../support/rounds.js';

const TARGET_S = 15;
/** At this level a hub passes on its server's notices. */
const VERBOSE = { env: { POSTRIDER_LOG: 'debug' } };

/** A first hub has two sessions for a team, its gateway's and its steward's. Any other process has one. */
const SESSION = { lost: /^The hub is away/, begun: /^Connected to the hub/ };

/** What those processes have logged since they were marked, oldest first, in seconds from then. */
function markLogs(children) {
  const startedAt = Date.now();
  const marks = Object.entries(children).map(([who, child]) => ({ who, child, from: child.stderr.length }));
  const linesOf = ({ child, from }) => child.stderr.slice(from).match(/^\{.*\}$/gm) ?? [];
  return () =>
    marks
      .flatMap((mark) => linesOf(mark).map((line) => ({ ...JSON.parse(line), who: mark.who })))
      .map((event) => ({ ...event, at: (Date.parse(event.time) - startedAt) / 1000 }))
      .sort((one, other) => one.at - other.at);
}

/** Notes when each of the load's lists grows. Returns a function that ends that, and says where each stood still. */
function watchProgress({ sent, received, added, claims, results }) {
  const startedAt = performance.now();
  const steps = Object.entries({
    send: sent,
    receive: received,
    create: added,
    claim: claims,
    complete: results,
  }).map(([name, list]) => ({ name, list, length: list.length, lastAt: 0, gaps: [] }));
  const timer = setInterval(() => {
    const now = (performance.now() - startedAt) / 1000;
    for (const step of steps.filter(({ list, length }) => list.length > length)) {
      if (now - step.lastAt > 1) step.gaps.push(`${step.lastAt.toFixed(1)}-${now.toFixed(1)}`);
      Object.assign(step, { length: step.list.length, lastAt: now });
    }
  }, 20);
  return () => {
    clearInterval(timer);
    return `  calls paused:    ${steps.map(({ name, gaps }) => `${name} ${gaps.join(' ') || 'never'}`).join('; ')}`;
  };
}

function explain(events) {
  const timesOf = (pattern, name) => {
    const found = events.filter(({ msg }) => pattern.test(msg));
    const times = Object.entries(
      found.reduce(
        (all, one) => ({ ...all, [name(one)]: [...(all[name(one)] ?? []), one.at.toFixed(1)] }),
        {},
      ),
    );
    return times.map(([who, some]) => `${who} ${[...new Set(some)].join(' ')}`).join('; ') || 'none';
  };
  const elected = /Self is new JetStream cluster metadata leader|new stream leader for/;
  return [
    `  elections won:   ${timesOf(elected, ({ msg }) => /> (\w+)'/.exec(msg)?.[1] ?? 'metadata')}`,
    `  sessions lost:   ${timesOf(SESSION.lost, ({ who }) => who)}`,
    `  sessions begun:  ${timesOf(SESSION.begun, ({ who }) => who)}`,
    `  readers renewed: ${timesOf(/^Starting a reader afresh/, ({ who }) => who)}`,
  ];
}

export async function measure(world, { kills }) {
  const hubs = { hub: world.hub, two: world.furtherHub('two'), three: world.furtherHub('three') };
  await world.hub.child.stop();
  await world.hub.start(VERBOSE);
  const team = world.team();
  const { a, b, alice, bob } = await team.pair();
  for (const name of ['two', 'three'])
    await hubs[name].start({ args: ['--join', await world.hub.admin().inviteHub(name)], ...VERBOSE });
  const tokens = {};
  for (const name of ['lead', 'reader', 'ci']) tokens[name] = await team.token(name);
  const load = startLoad(world, { alice, bob, tokens });
  const { systemLogin } = new HubHome(world.hub.home).requireIdentity();
  const hasCaughtUp = ({ addresses }) =>
    whyOutOfSync({ ...systemLogin, addresses: [addresses.nats] }, { withStreams: true }).then(
      (why) => why === undefined,
      () => false,
    );

  const outages = [];
  for (let kill = 0; kill < kills; kill++) {
    await load.flows();
    const name = Object.keys(hubs)[kill % 3];
    const others = Object.entries(hubs).flatMap(([who, { child }]) => (who === name ? [] : [[who, child]]));
    const logged = markLogs({ ...Object.fromEntries(others), 'relay a': a.relay, 'relay b': b.relay });
    const [killedAt, took] = [performance.now(), {}];
    const pauses = watchProgress(load.seen);
    await hubs[name].crash();
    const fault = await load
      .flows((kind) => (took[kind] = (performance.now() - killedAt) / 1000))
      .catch((error) => error);
    outages.push(Math.max(...Object.values(took)));
    const flows = Object.entries(took).map(([kind, seconds]) => `${kind} ${seconds.toFixed(1)}`);
    const lines = [
      `kill ${kill + 1}, of ${name}, in seconds after it: ${flows.join(', ')}`,
      ...explain(logged()),
      pauses(),
    ];
    if (fault || outages.at(-1) > TARGET_S)
      for (const { at, who, msg, cause = '' } of logged())
        if (!/connect to route|Router connection closed/.test(msg))
          lines.push(`    ${at.toFixed(2)} ${who}: ${msg} ${cause}`);
    console.error(lines.join('\n'));
    if (fault) throw fault;
    await hubs[name].start(VERBOSE);
    await until(`${name} to catch up`, () => hasCaughtUp(hubs[name]), { everyMs: 250, timeoutMs: 120_000 });
  }
  await load.finish();
  assert.deepEqual(
    [bob.inbox().map(({ body }) => body), load.seen.received],
    [load.seen.files, load.seen.sent],
  );
  return [
    { measure: `All flows again after a hub's death, median of ${kills}`, ours: median(outages), unit: 's' },
    { measure: 'The slowest of those', ours: Math.max(...outages), unit: 's', atMost: TARGET_S },
  ];
}
