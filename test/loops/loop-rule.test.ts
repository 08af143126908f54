import { expect, test } from 'vitest';
import { LoopDetector } from '../../src/core/monitoring/loop-detector.js';
import { problemOfLoop, withinLimits } from '../../src/core/monitoring/thread-records.js';

const MINUTE = 60_000;
const RULE = { replies: 50, windowMs: 10 * MINUTE };
const TRIANGLE = ['ann', 'ben', 'cy'];

let ids = 0;
const newId = () => `${String(++ids).padStart(20, '0')}-00`;

/** A detector with a clock that the test moves, and its records stored at once. */
function watching(rule = RULE) {
  const detector = new LoopDetector();
  const team = {
    detector,
    nowMs: 0,
    reply(from, to, replyTo, id = newId()) {
      for (const one of [to].flat()) detector.add({ id, replyTo, from, to: one, atMs: team.nowMs }, rule);
      return id;
    },
    /** Replies that go round the triangle. Returns their ids. */
    chain(replyTo, count, everyMs = 1000) {
      return Array.from({ length: count }, (_, at) => {
        team.nowMs += everyMs;
        return (replyTo = team.reply(TRIANGLE[at % 3], TRIANGLE[(at + 1) % 3], replyTo));
      });
    },
    paused() {
      const records = detector.recordsToStore();
      if (records) detector.load(records);
      detector.markStored();
      return detector.records.filter(({ resumeKey }) => !resumeKey);
    },
    resume(resumeKey = newId()) {
      detector.load(detector.records.map((record) => ({ resumeKey, ...record })));
    },
  };
  return team;
}

test('the 50th reply within 10 minutes pauses a triangle, and the problem names it and the way out', () => {
  const [team, root] = [watching(), newId()];
  const last = team.chain(root, 49).at(-1);
  expect(team.paused()).toEqual([]);
  team.chain(last, 1);
  const [record] = team.paused();
  expect(problemOfLoop(record)).toEqual({
    code: 'thread_loop',
    subject: root,
    text: expect.stringContaining('among ann, ben, cy: it gained 50 replies within 10m'),
    fix: expect.stringMatching(new RegExp(`postrider resume ${root}$`)),
    since: new Date(50_000).toISOString(),
  });
});

test('a review of 1,000 replies at a working pace is left alone, until it speeds up', () => {
  const team = watching();
  const last = team.chain(newId(), 1000, 12_500).at(-1);
  expect(team.paused()).toEqual([]);
  team.chain(last, 5, 1000);
  expect(team.paused()).toHaveLength(1);
});

test('many short threads between the same agents do not add up', () => {
  const team = watching();
  for (let threads = 0; threads < 20; threads++) team.chain(newId(), 49, 1);
  expect(team.paused()).toEqual([]);
});

test('60 agents that each answer each of several broadcasts once are no loop', () => {
  const team = watching();
  let question = newId();
  for (let round = 0; round < 5; round++) {
    const answers = Array.from({ length: 60 }, (_, at) =>
      team.reply(`w${at}`, round === 0 ? ['lead', 'ann'] : 'lead', question),
    );
    question = team.reply('lead', TRIANGLE, answers[0]);
  }
  expect(team.paused()).toEqual([]);
});

test('agents that keep replying to all are counted reply by reply', () => {
  const team = watching();
  const waiting = [{ id: newId(), from: 'ann' }];
  let replies = 0;
  while (team.paused().length === 0 && replies < 200) {
    const message = waiting.shift();
    for (const from of TRIANGLE.filter((name) => name !== message.from)) {
      const others = TRIANGLE.filter((name) => name !== from);
      waiting.push({ id: team.reply(from, others, message.id), from });
      replies++;
    }
  }
  expect(replies).toBe(52);
});

test('two agents that always name the first message are a loop too', () => {
  const [team, root] = [watching(), newId()];
  for (let round = 0; round < 26; round++) {
    team.reply('ben', 'ann', root);
    team.reply('ann', 'ben', root);
  }
  expect(team.paused()).toMatchObject([{ thread: root, members: ['ann', 'ben'] }]);
});

test('a copy that is sent again, or to several, counts once', () => {
  const team = watching();
  let last = newId();
  for (let at = 0; at < 49; at++) {
    const id = team.reply('ann', ['ben', 'cy'], last);
    last = team.reply('ann', ['ben', 'cy'], last, id);
  }
  expect(team.paused()).toEqual([]);
  team.reply('ben', 'ann', last);
  expect(team.paused()).toHaveLength(1);
});

test('returned mail, and references that are no message ids, do not count', () => {
  const [team, root] = [watching(), newId()];
  for (let at = 0; at < 60; at++) {
    team.reply('postrider', 'ann', root);
    team.reply('ann', 'ben', 'ticket 7; rm -rf');
  }
  expect(team.paused()).toEqual([]);
});

test('replies that are seen in any order make one thread, named for its first message', () => {
  const team = watching();
  const chain = Array.from({ length: 51 }, newId);
  for (let step = 0; step < 50; step++) {
    const at = (step * 7) % 50;
    team.reply('ann', 'ben', chain[at], chain[at + 1]);
  }
  expect(team.paused()).toMatchObject([{ thread: chain[0], members: ['ann', 'ben'] }]);
});

test('a pause lasts however quiet the thread gets, and after resume the count starts afresh', () => {
  const [team, root] = [watching(), newId()];
  let last = team.chain(root, 70).at(-1);
  team.paused();
  last = team.chain(last, 1, 1000 * MINUTE).at(-1);
  last = team.chain(last, 40).at(-1);
  expect(team.paused()[0].ids).toHaveLength(111);
  team.resume();
  last = team.chain(last, 49).at(-1);
  expect(team.paused()).toEqual([]);
  team.chain(last, 1);
  expect(team.paused()).toMatchObject([{ thread: root }]);
  expect(team.detector.records).toHaveLength(1);
});

test('a gateway that is behind does not pause a thread again for replies from before its resume', () => {
  const [ahead, behind, root] = [watching(), watching(), newId()];
  const chain = [root, ...ahead.chain(root, 120)];
  ahead.paused();
  ahead.resume();
  const see = (at) => behind.reply('ann', 'ben', chain[at - 1], chain[at]);
  for (let at = 1; at <= 60; at++) see(at);
  behind.detector.load([...ahead.detector.records]);
  for (let at = 61; at <= 120; at++) see(at);
  expect(behind.paused()).toEqual([]);
});

test('two paused parts that turn out to be one thread become one problem', () => {
  const [team, root, link] = [watching(), newId(), newId()];
  const last = team.chain(root, 50).at(-1);
  team.chain(link, 50);
  expect(team.paused()).toHaveLength(2);
  team.reply('ann', 'ben', last, link);
  expect(team.paused()).toMatchObject([{ thread: root }]);
});

test('a flood of other replies makes it forget old threads, and never a paused one', () => {
  const [team, quiet] = [watching(), newId()];
  const [first] = team.chain(newId(), 50);
  team.paused();
  team.chain(quiet, 3);
  for (let at = 0; at < 11_000; at++) team.reply('ann', 'ben', newId());
  expect(team.detector.knows(quiet)).toBe(false);
  expect(team.detector.recordsOf(team.reply('ben', 'ann', first))).toEqual(team.detector.records);
  expect(team.paused()).toHaveLength(1);
});

test('the stored threads stay within bounds, and resumed ones make room first', () => {
  const many = Array.from({ length: 1200 }, newId);
  const records = Array.from({ length: 150 }, (_, at) => {
    return { thread: `t${at}`, ids: many, resumeKey: at < 100 ? undefined : 'key' };
  });
  const kept = withinLimits(records);
  expect(kept.map(({ thread }) => thread)).toEqual(records.slice(0, 100).map(({ thread }) => thread));
  expect(kept[0].ids).toEqual(many.slice(-100));
  expect(withinLimits([records[0]])[0].ids).toEqual(many.slice(-1000));
});

test('a limit of 0 replies turns the rule off', () => {
  const team = watching({ ...RULE, replies: 0 });
  team.chain(newId(), 200);
  expect(team.paused()).toEqual([]);
});
