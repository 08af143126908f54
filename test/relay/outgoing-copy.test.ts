import { expect, test } from 'vitest';
import { OutgoingCopy } from '../../src/relay/outbound/outgoing-copy.js';

const HUB_RECORD = { sequence: 7, signature: 'abc' };

function copyOf(record = {}, fields = {}) {
  const copies = [{ to: 'bob', local: false, state: 'queued', ...record }];
  return new OutgoingCopy({ key: '1', id: 'id', from: 'ann', bytes: 1, copies, ...fields }, copies[0]);
}

/** What a relay would make of the journal's record after a crash. */
function reloaded({ entry }) {
  const saved = JSON.parse(JSON.stringify(entry));
  return new OutgoingCopy(saved, saved.copies[0]);
}

const IN_STATE = {
  unapproved: () => copyOf({}, { awaitsVerdict: true }),
  queued: () => copyOf(),
  sending() {
    const copy = copyOf();
    copy.markSending();
    return copy;
  },
  stored: () => copyOf({ state: 'stored' }),
  delivered: () => copyOf({ state: 'delivered' }),
  failed: () => copyOf({ state: 'failed' }),
};

test.each([
  ['unapproved', { isUnsent: true, requeued: 'unapproved', reloaded: 'unapproved', stored: 'stored' }],
  ['queued', { isUnsent: true, requeued: 'queued', reloaded: 'queued', stored: 'stored' }],
  ['sending', { isUnsent: false, requeued: 'queued', reloaded: 'queued', stored: 'stored' }],
  ['stored', { isUnsent: false, requeued: 'queued', reloaded: 'stored', stored: 'stored' }],
  ['delivered', { isUnsent: false, requeued: 'delivered', reloaded: 'delivered', stored: 'delivered' }],
  ['failed', { isUnsent: false, requeued: 'failed', reloaded: 'failed', stored: 'failed' }],
])("what a resend, a crash and the hub's answer make of a copy that is %s", (state, expected) => {
  const [copy, requeued, stored] = [IN_STATE[state](), IN_STATE[state](), IN_STATE[state]()];
  requeued.requeue();
  expect(stored.markStored()).toBe(expected.stored === 'stored');
  expect(copy.state).toBe(state);
  expect({
    isUnsent: copy.isUnsent,
    requeued: requeued.state,
    reloaded: reloaded(copy).state,
    stored: stored.state,
  }).toEqual(expected);
});

test('approval queues a copy, also after a crash', () => {
  const copy = IN_STATE.unapproved();
  OutgoingCopy.approveAll(copy.entry);
  expect([copy.state, reloaded(copy).state]).toEqual(['queued', 'queued']);
});

test('a copy that was sent and stored is queued again when the hub loses it', () => {
  const copy = IN_STATE.sending();
  copy.markStored(HUB_RECORD);
  expect([copy.state, reloaded(copy).hubRecord]).toEqual(['stored', HUB_RECORD]);
  copy.requeue();
  expect(copy.state).toBe('queued');
});

test.each(['unapproved', 'queued', 'sending', 'stored'])('any receipt settles a copy that is %s', (state) => {
  const [taken, failed] = [IN_STATE[state](), IN_STATE[state]()];
  taken.settle({ state: 'taken' });
  failed.settle({ state: 'failed', reason: 'No such agent' });
  expect([taken.state, failed.state]).toEqual(['delivered', 'failed']);
  expect(failed.entry.copies).toEqual([
    { to: 'bob', local: false, state: 'failed', reason: 'No such agent' },
  ]);
});

test('the journal gets only the fields and states that released builds know', () => {
  const copy = copyOf({ local: true });
  copy.markSending();
  copy.routeThroughHub();
  expect(reloaded(copy).entry.copies).toEqual([{ to: 'bob', local: false, state: 'queued' }]);
});
