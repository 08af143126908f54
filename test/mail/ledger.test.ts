import { expect, onTestFinished, test } from 'vitest';
import { Ledger } from '../../src/relay/inbound/ledger.js';
import { Journal } from '../../src/relay/journal/journal.js';
import { scratchFolder } from '../support/hooks.js';

const KEEP_MS = 60_000;
const mount = { root: '/inboxes', layout: 'plain', options: {} };
const copyOf = (id) => ({ id, from: 'ann', to: 'bob', origin: 'laptop', mount, ticket: id, stagedAtMs: 0 });

/** The stand-in for a mount takes each ticket for its own commit status. */
async function setUp() {
  const journal = await Journal.open(scratchFolder());
  onTestFinished(() => journal.close());
  const context = {
    team: 'shop',
    journal,
    link: { roster: { agent: () => ({}) } },
    log: { warn: () => undefined },
    limits: () => ({ mailKeepMs: KEEP_MS }),
    mountAt: () => ({ commitStatus: (_agent, ticket) => Promise.resolve(ticket) }),
  };
  const receipts = [];
  const newLedger = () => new Ledger(context, { report: ({ id, state }) => receipts.push(`${id} ${state}`) });
  return { ledger: newLedger(), newLedger, receipts };
}

test('a repeat is answered with the furthest state, also after the agent has finished the message', async () => {
  const { ledger, receipts } = await setUp();
  const copy = copyOf('m1');
  await ledger.stage([copy]);
  expect(ledger.answerRepeat(copy)).toBe(false);
  ledger.markDelivered(copy);
  ledger.markProgress(copy, { state: 'done', final: true });
  expect([ledger.isOpen('bob', 'm1'), ledger.answerRepeat(copy)]).toEqual([false, true]);
  expect(receipts).toEqual(['m1 delivered', 'm1 done', 'm1 done']);
  expect(ledger.has('cat', 'm1')).toBe(false);
});

test('after a restart, only the staged copies that were committed count as delivered', async () => {
  const { ledger, newLedger, receipts } = await setUp();
  await ledger.stage(['committed', 'staged', 'unknown'].map(copyOf));
  const restarted = newLedger();
  expect(await restarted.resolveStaged('bob', mount)).toEqual([copyOf('committed')]);
  expect(receipts).toEqual(['committed delivered']);
  expect(await restarted.agentsWithStagedCopies()).toEqual(new Set());
});

test('a lost copy fails with one notice to its sender, unless the agent had taken it', async () => {
  const { ledger } = await setUp();
  const notices = [];
  ledger.on('lossNotice', ({ id, replyTo }, to) => notices.push([id, replyTo, to]));
  const copies = [copyOf('unread'), copyOf('taken')];
  for (const copy of copies) ledger.markDelivered(copy);
  ledger.markProgress(copies[1], { state: 'taken', final: false });
  const losses = copies.map((copy) => ({ copy, reason: 'The folder is gone' }));
  await ledger.markLost(losses);
  await ledger.markLost(losses);
  expect(copies.map(({ id }) => ledger.find('bob', id).state)).toEqual(['failed', 'taken']);
  // A notice that is sent again has the same id, so its recipient drops it.
  const notice = [expect.any(String), 'unread', 'ann'];
  expect(notices).toEqual([notice, notice]);
  expect(notices[1]).toEqual(notices[0]);
});

test('an entry is kept for twice as long as its message can be sent again', async () => {
  const { ledger } = await setUp();
  const { signal } = new AbortController();
  ledger.settle({ ...copyOf('m1'), state: 'delivered', at: new Date(1000).toISOString() });
  await ledger.prune(1000 + 2 * KEEP_MS, signal);
  expect(ledger.has('bob', 'm1')).toBe(true);
  await ledger.prune(1001 + 2 * KEEP_MS, signal);
  expect(ledger.has('bob', 'm1')).toBe(false);
});
