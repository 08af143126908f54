// The types that the SDK shares with everything else. No imports, so that its types need none.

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

/** In the order in which one state gives way to the next: a report of delivery outweighs one of failure. */
export const DELIVERY_STATES = ['queued', 'stored', 'failed', 'delivered', 'taken', 'done'] as const;
export type DeliveryState = (typeof DELIVERY_STATES)[number];

export function isPast(state: DeliveryState, other: DeliveryState): boolean {
  return DELIVERY_STATES.indexOf(state) > DELIVERY_STATES.indexOf(other);
}

export function hasReached(state: DeliveryState, goal: DeliveryState): boolean {
  return state === 'failed' ? goal === 'failed' : !isPast(goal, state);
}

export const TASK_STATUSES = [
  'pending',
  'in_progress',
  'waiting',
  'completed',
  'failed',
  'cancelled',
] as const;
export type TaskStatus = (typeof TASK_STATUSES)[number];

export function isFinished(status: TaskStatus): boolean {
  return status === 'completed' || status === 'failed' || status === 'cancelled';
}

export const TASK_EVENTS = [
  'task.created',
  'task.updated',
  'task.claimed',
  'task.released',
  'task.asked',
  'task.responded',
  'task.resumed',
  'task.refused',
  'task.attempt_failed',
  'task.completed',
  'task.failed',
  'task.cancelled',
  'task.retried',
  'task.deleted',
  'task.pruned',
] as const;
export type TaskEventType = (typeof TASK_EVENTS)[number];

export const AGENT_STATES = ['working', 'idle', 'offline'] as const;
export type AgentState = (typeof AGENT_STATES)[number];

/** `waiting` is at a dialog. `gone` is for a client that keeps its session open after its window has closed. */
export const SESSION_STATES = ['working', 'waiting', 'idle', 'gone'] as const;
export type ReportedState = (typeof SESSION_STATES)[number];

export interface SessionProblem {
  code: string;
  text: string;
  fix: string;
  /** ISO 8601. */
  since?: string;
}

export interface SessionInfo {
  /** The agent client, such as `codex`. */
  client: string;
  /** The host that registered the agent. Unset if a token did, or if the agent has a folder. */
  host?: string;
  /** As the open session last reported it. */
  state?: ReportedState;
  /** Those of the open session. */
  problems: SessionProblem[];
}

export interface Agent {
  name: string;
  /** Unset if it is behind tokens. */
  host?: string;
  /** Unset if it has no folder. */
  layout?: string;
  state: AgentState;
  /** False if that is only assumed, as `working` is of an agent that has shown no sign of life. Unset by older gateways. */
  stateSeen?: boolean;
  /** From its idle notice, until it is at work again. */
  summary?: string;
  /** When it sent that notice, or approved a request to shut down. ISO 8601. */
  since?: string;
  /** Its runners that are online. */
  instances: string[];
  /** The tasks that it and its runners hold. */
  taskIds: number[];
  /** Set if it is registered for sessions, or a session is open for it. */
  session?: SessionInfo;
}

export const GATES = ['TaskCompleted', 'TeammateIdle'] as const;
export type GateName = (typeof GATES)[number];
