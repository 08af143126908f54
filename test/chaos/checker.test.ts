import { expect, test } from 'vitest';
import { check } from './checker/check.js';

const mail = (n) => ({ from: 'a', to: 'b', n, digest: `digest ${n}` });
const send = (n, more = {}) => [
  { type: 'sending', ...mail(n), ...more },
  { type: 'sent', ...mail(n) },
];
const viaGateway = (n) => send(n, { viaGateway: true });
const read = (n, more = {}) => ({ type: 'read', by: 'b', ...mail(n), atMs: 0, ...more });
const acknowledged = (n, more = {}) => read(n, { id: `id ${n}`, ...more });
const wipe = { type: 'wipe', atMs: 0 };

const task = (type, more = {}) => ({ type, task: 't', made: 'first', ...more });
const [adding, added, missing] = [{ type: 'adding', task: 't' }, task('added'), task('missing')];
const held = (fence, more = {}) => task('held', { fence, ...more });
const result = (type, fence, who = 'x') => task(type, { fence, result: `t ${fence} ${who}` });
const done = (fence) => [result('accepted', fence), result('finished', fence)];
const lease = (askedAtMs) => ({ askedAtMs, ttlMs: 1000 });

const toAll = (n) =>
  ['b', 'c'].flatMap((to) => send(n).map((event) => ({ ...event, to, isBroadcast: true })));
const readByC = (n) => read(n, { by: 'c', to: 'c' });

const asking = { type: 'asking', ask: 'q', to: 'b' };
const answering = { type: 'answering', ask: 'q', by: 'b', digest: 'yes' };
const answered = { type: 'answered', ask: 'q', from: 'b', digest: 'yes' };
const forgotten = { type: 'forgotten', ask: 'q', why: 'no such request' };

const [spawning, started, spawned, gone] = ['spawning', 'started', 'spawned', 'ended'].map((type) => ({
  type,
  agent: 's',
}));
const ended = { ...gone, status: 'completed' };

const full = (store) => ({ type: 'full', store });
const measured = (store, share) => ({ type: 'measured', store, share });

const countsIn = (lists) =>
  Object.fromEntries(Object.entries(lists).flatMap(([name, { length }]) => (length ? [[name, length]] : [])));

test.each([
  ['mail that arrives', [send(1), send(2), read(1), read(2)], {}],
  ['a send that failed, and never arrives', [send(1)[0]], {}],
  ['mail that never arrives', [send(1), send(2), read(2)], { lost: 1 }],
  ['relayed mail that goes with a wipe', [send(1), wipe], { lost: 1 }],
  ['gateway mail that goes with a wipe', [viaGateway(1), wipe, viaGateway(2), read(2)], {}, { lost: 1 }],
  ['gateway mail that goes after a wipe', [wipe, viaGateway(1)], { lost: 1 }],
  ['gateway mail passed over before a wipe', [viaGateway(1), viaGateway(2), wipe, read(2)], { lost: 1 }],
  ['a repeat', [send(1), acknowledged(1), acknowledged(1)], { doubled: 1 }],
  ['a repeat in a folder after a wipe', [send(1), read(1), wipe, read(1)], { doubled: 1 }],
  ["a token's repeat after a wipe", [send(1), acknowledged(1), wipe, acknowledged(1)], {}, { doubled: 1 }],
  [
    'one long after its first',
    [send(1), acknowledged(1, { atMs: -1e6 }), send(2), acknowledged(2), wipe, acknowledged(1)],
    { doubled: 1 },
  ],
  ['one under a new id', [send(1), acknowledged(1), wipe, acknowledged(1, { id: 'new' })], { doubled: 1 }],
  ['a changed text', [send(1), read(1, { digest: 'other' })], { torn: 1, lost: 1 }],
  ['mail in the wrong inbox', [send(1), read(1), read(1, { by: 'c' })], { torn: 1 }],
  ['mail that overtakes', [send(1), send(2), read(2), read(1)], { reordered: 1 }],
  [
    'a send that is repeated across a wipe',
    [viaGateway(1)[0], read(1), wipe, viaGateway(1)[1], read(1)],
    {},
    { doubled: 1 },
  ],
  [
    'a repeat of one that was accepted before the wipe',
    [viaGateway(1), read(1), wipe, read(1)],
    { doubled: 1 },
  ],
  ['a repeat before the wipe', [viaGateway(1)[0], read(1), read(1), wipe, viaGateway(1)[1]], { doubled: 1 }],
  [
    'a large body that is cut',
    [send(1, { isLarge: true }), read(1, { digest: 'cut' })],
    { torn: 1, lost: 1 },
  ],

  ['a broadcast that reaches all', [toAll(1), read(1), readByC(1)], {}],
  ['a broadcast that misses one', [toAll(1), read(1)], { lost: 1 }],
  ['a broadcast that reaches one twice', [toAll(1), read(1), readByC(1), readByC(1)], { doubled: 1 }],
  ['a broadcast that overtakes', [send(1), toAll(2), read(2), readByC(2), read(1)], { reordered: 1 }],

  ['an ask with its answer', [asking, answering, answered], {}],
  ['an ask that waits for ever', [asking, answering, wipe], { unanswered: 1 }],
  ['an ask that the hub forgets', [wipe, asking, forgotten, wipe], { unanswered: 1 }],
  ['an ask that goes with a wipe', [asking, wipe, forgotten], {}, { unanswered: 1 }],
  ['an answer that nobody wrote', [asking, answering, { ...answered, digest: 'no' }], { wrongAnswers: 1 }],
  ['an answer from another', [asking, answering, { ...answered, from: 'postrider' }], { wrongAnswers: 1 }],
  ['a question that comes twice', [asking, answering, answering, answered], { doubledAsks: 1 }],
  ['an answer that comes twice', [asking, answering, answered, answered, wipe], { doubledAsks: 1 }],
  ['an answer again after a wipe', [asking, answering, answered, wipe, answered], {}, { doubledAsks: 1 }],

  ['an agent that runs', [spawning, started, spawned, ended], {}],
  ['an agent that starts twice', [spawning, started, spawned, wipe, started, ended], { doubledAgents: 1 }],
  [
    'one asked for again across a wipe',
    [spawning, started, wipe, started, spawned, ended],
    {},
    { doubledAgents: 1 },
  ],
  ['an agent that completes and never ran', [spawning, spawned, ended], { lostAgents: 1 }],
  ['an agent whose end never comes', [spawning, started, spawned, wipe], { lostAgents: 1 }],
  ['an agent that vanishes', [wipe, spawning, started, spawned, gone], { lostAgents: 1 }],
  ['an agent that goes with a wipe', [spawning, started, spawned, wipe, gone], {}, { lostAgents: 1 }],

  ['a store that drains', [full('mail'), measured('mail', 0.9), measured('mail', 0)], {}],
  [
    'a store that stays full',
    [full('blobs'), measured('blobs', 0.9), measured('mail', 0)],
    { fullStores: 1 },
  ],
  ['a store that was not seen to drain', [measured('mail', 0), full('mail')], { fullStores: 1 }],
  ['mail that is kept after it was read', [measured('mail', 0.5)], { fullStores: 1 }],

  ['a lease that passes on', [adding, added, held(1, lease(0)), held(2, { atMs: 1000 }), done(2)], {}],
  ['one fence given twice', [adding, added, held(1), held(1), done(1)], { twoHolders: 1 }],
  [
    'a lease that passes on too soon',
    [
      adding,
      added,
      held(1, lease(0)),
      task('renewed', { fence: 1, ...lease(900) }),
      held(2, { atMs: 1500 }),
      done(2),
    ],
    { twoHolders: 1 },
  ],
  [
    "a former holder's result",
    [adding, added, held(1), held(2), result('accepted', 1), done(2)],
    { stale: 1 },
  ],
  ["a former holder's commit", [adding, added, held(1), held(2), done(2), result('pulled', 1)], { stale: 1 }],
  ['a result that is replaced', [adding, added, held(1), done(1), result('finished', 1, 'y')], { stale: 1 }],
  ['a task that is never completed', [adding, added, wipe], { lostTasks: 1 }],
  ['a task that vanishes', [wipe, adding, added, done(1), missing, wipe], { lostTasks: 1 }],
  ['a task that goes with a wipe', [adding, added, wipe, missing], {}, { lostTasks: 1 }],
  ['a task made twice', [adding, added, wipe, held(1, { made: 'second' }), done(1)], { doubledTasks: 1 }],
  [
    'a task made again across a wipe',
    [adding, held(1, { made: 'old' }), wipe, added, done(1)],
    {},
    { doubledTasks: 1 },
  ],
])('the checker judges %s', (_, history, found, excused = {}) => {
  const verdict = check(history.flat());
  expect([countsIn(verdict.found), countsIn(verdict.excused)]).toEqual([found, excused]);
});
