// An id is `<group>-<index>`. Messages accepted together share a group, so they can travel and be receipted
// together. The group is part of every subject, so the hub finds a message by its id without an index.
import { randomBytes } from 'node:crypto';
import { z } from 'zod';

export const GROUP_SIZE = 64;
export const MESSAGE_ID = /^[0-9a-z]{16,32}-\d\d$/;
export const messageIdSchema = z.string().regex(MESSAGE_ID, 'is not a message id');

const TIME_DIGITS = 9;
let lastTime = 0;

/** Groups made by one process sort in the order in which they were made. */
export function newGroup(): string {
  lastTime = Math.max(lastTime + 1, Date.now());
  return lastTime.toString(36).padStart(TIME_DIGITS, '0') + randomBytes(7).toString('hex');
}

/** When an id from `idSequence` was given, by its host's clock. */
export function timeOf(id: string): number {
  return parseInt(id.slice(0, TIME_DIGITS), 36);
}

export function idInGroup(group: string, index: number): string {
  return `${group}-${String(index).padStart(2, '0')}`;
}

export function groupOf(id: string): string {
  return id.slice(0, -3);
}

/** Gives ids that sort in the order in which they were given. */
export function idSequence(): () => string {
  let group = '';
  let count = 0;
  return () => {
    const index = count++ % GROUP_SIZE;
    if (index === 0) group = newGroup();
    return idInGroup(group, index);
  };
}

// No other group starts with these, so whoever sees a reply can tell from `replyTo` alone who else needs it.
/** A question or a request to shut down whose sender waits at a gateway. */
export const AWAITED_PREFIX = 'ask';
/** A task that a relay has handed to an agent. */
export const HANDED_TASK_PREFIX = 'task';

export function hasPrefix(id: string | undefined, prefix: string): id is string {
  return id !== undefined && id.startsWith(prefix) && MESSAGE_ID.test(id);
}
