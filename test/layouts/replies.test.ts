import { expect, onTestFinished, test, vi } from 'vitest';
import { Replies } from '../../dist/layouts/kit/replies.js';

const DAY_MS = 86_400_000;

function newContext() {
  const tables = new Map();
  function table(name: string) {
    const map = tables.get(name) ?? new Map();
    tables.set(name, map);
    return {
      get: (key) => map.get(key),
      put: (key, value) => map.set(key, value),
      delete: (key) => map.delete(key),
      entries: () => [...map],
    };
  }
  const size = () => [...tables.values()].reduce((sum, map) => sum + map.size, 0);
  return { size, store: { table }, limits: () => ({ mailKeepMs: 14 * DAY_MS }) };
}

test('a message that is read again after a crash answers the same one', () => {
  const context = newContext();
  const sent = { from: 'bot', to: 'ci', ownId: 'own-1' };
  const before = new Replies(context, String);
  before.noteReceived('bot', { id: 'first', from: 'ci', kind: 'message' });
  expect(before.noteSent('reply', sent)).toBe('first');
  const after = new Replies(context, String);
  after.noteReceived('bot', { id: 'second', from: 'ci', kind: 'message' });
  expect([after.noteSent('reply', sent), after.ownIdOf('reply')]).toEqual(['first', 'own-1']);
});

test('references are forgotten once mail of their age has expired', async () => {
  const clock = vi.spyOn(Date, 'now').mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  const context = newContext();
  const replies = new Replies(context, String);
  replies.noteReceived('bot', { id: 'old', from: 'ci', kind: 'question' }, { ownId: 'own-0' });
  replies.noteSent('older', { from: 'bot', to: 'other', ownId: 'own-1' });
  clock.mockReturnValue(15 * DAY_MS);
  replies.noteSent('new', { from: 'bot', to: 'other', ownId: 'own-2' });
  await replies.prune();
  expect([context.size(), replies.ownIdOf('new')]).toEqual([1, 'own-2']);
});
