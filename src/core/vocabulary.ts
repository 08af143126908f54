// The words that the SDK shares with everything else. No imports, so that its types need none.

export const SENDABLE_KINDS = [
  'message',
  'steer',
  'follow_up',
  'nudge',
  'question',
  'response',
  'idle',
  'shutdown_request',
  'shutdown_response',
  'task',
] as const;
export const KINDS = [...SENDABLE_KINDS, 'notice'] as const;
export type Kind = (typeof KINDS)[number];

/** In the order in which one state gives way to the next: word of a delivery outweighs word of a failure. */
export const DELIVERY_STATES = ['queued', 'stored', 'failed', 'delivered', 'taken', 'done'] as const;
export type DeliveryState = (typeof DELIVERY_STATES)[number];

export function isPast(state: DeliveryState, other: DeliveryState): boolean {
  return DELIVERY_STATES.indexOf(state) > DELIVERY_STATES.indexOf(other);
}

export function hasReached(state: DeliveryState, goal: DeliveryState): boolean {
  return state === 'failed' ? goal === 'failed' : !isPast(goal, state);
}

export const TASK_STATUSES = ['pending', 'in_progress', 'completed', 'failed'] as const;
export type TaskStatus = (typeof TASK_STATUSES)[number];
