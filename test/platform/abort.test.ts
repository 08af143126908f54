import { getEventListeners } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { pause } from '../../src/platform/async/abort.js';

test('many waits on one signal are not reported as a leak, and leave none', async () => {
  const warn = vi.spyOn(process, 'emitWarning');
  onTestFinished(() => warn.mockRestore());
  const { signal } = new AbortController();
  await Promise.all(Array.from({ length: 50 }, () => pause(0, signal)));
  expect(warn).not.toHaveBeenCalled();
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});
