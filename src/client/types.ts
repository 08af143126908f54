import type { DeliveryState, Kind, TaskStatus } from '../core/vocabulary.js';

export interface ClientOptions {
  /** From `postrider token`. Default: the environment's `POSTRIDER_TOKEN`. */
  token?: string;
  /** The gateway, as `host:port`. Default: the environment's `POSTRIDER_ADDRESS`, else the one in the token. */
  address?: string;
  /** How long a call keeps trying to reach the gateway, beyond any wait that it asks for. Default: 10,000. */
  timeoutMs?: number;
  /** How often a busy connection is pinged, and how long a ping may take before it counts as dead. Default: 5,000. */
  keepaliveMs?: number;
}

export interface CallOptions {
  /** Aborting it ends the call with a `cancelled` error. */
  signal?: AbortSignal;
}

export interface ActingOptions extends CallOptions {
  /** The agent to act as. Only a host's token has a choice. */
  agent?: string;
}

/** Any JSON value. Give at most one of the two. */
export interface Data {
  data?: unknown;
  /** The same as JSON text, which keeps numbers exact that JavaScript would round. */
  dataJson?: string;
}

export interface OutgoingMessage extends Data {
  /** A name, several, or `*` for every other agent. */
  to: string | string[];
  body: string;
  /** Default: `message`. */
  kind?: Exclude<Kind, 'notice'>;
  /** From 0 (first) to 99. Default: 50. */
  priority?: number;
  replyTo?: string;
  /** Calls with one key are one message. The SDK's own retries are safe without it. */
  idempotencyKey?: string;
}

export interface SendResult {
  id: string;
  recipients: string[];
  /** Whether the idempotency key had been used before. */
  duplicate: boolean;
}

export interface Message extends Data {
  id: string;
  team: string;
  from: string;
  to: string;
  /** Set when there are several. */
  recipients?: string[];
  body: string;
  kind: Kind;
  priority: number;
  /** ISO 8601. */
  createdAt: string;
  replyTo?: string;
}

export interface ReceivedMessage extends Message {
  /** Marks it as done. Until then, each new `receive` repeats it. */
  ack(options?: CallOptions): Promise<void>;
}

export interface ReceiveOptions extends ActingOptions {
  /** Whether to wait for more once the waiting mail has been read. Default: true. */
  follow?: boolean;
}

export interface StatusOptions extends CallOptions {
  /** Wait until each copy has reached this state or failed. */
  waitFor?: DeliveryState;
  /** How long to wait for that. Running out is no error. Default: for ever. */
  waitMs?: number;
}

export interface Delivery {
  to: string;
  state: DeliveryState;
  /** ISO 8601. */
  at: string;
  /** Why it failed. */
  reason?: string;
}

export interface MessageStatus {
  id: string;
  from: string;
  deliveries: Delivery[];
}

export interface NewTask extends Data {
  subject: string;
  /** Default: `tasks`. */
  queue?: string;
  description?: string;
  /** From 0 (first) to 99. Default: 50. */
  priority?: number;
  /** Default: 3. */
  maxAttempts?: number;
  /** Calls with one key are one task. The SDK's own retries are safe without it. */
  idempotencyKey?: string;
}

export interface Task extends Data {
  id: number;
  queue: string;
  subject: string;
  description: string;
  priority: number;
  status: TaskStatus;
  /** Who holds it, or who ended it. */
  owner?: string;
  attempts: number;
  maxAttempts: number;
  /** Each claim gets a higher one. */
  fence: number;
  /** Set once it is completed. */
  result?: string;
  errors: { attempt: number; owner: string; reason: string }[];
  createdBy: string;
  /** ISO 8601. */
  createdAt: string;
  updatedAt: string;
}

/** The right to finish a task until it expires. */
export interface TaskLease {
  id: number;
  lease: string;
}

export interface ClaimedTask extends Task, TaskLease {}

export interface ClaimOptions extends ActingOptions {
  /** Default: `tasks`. */
  queue?: string;
  /** Claim this task alone. */
  id?: number;
  /** How long the lease lasts without a renewal. Default: 30,000. */
  ttlMs?: number;
  /** How long to wait for a task. It may be `Infinity`. Default: 0. */
  waitMs?: number;
}

export interface TaskFilter extends CallOptions {
  queue?: string;
  status?: TaskStatus;
}

export interface Queue {
  name: string;
  pending: number;
  inProgress: number;
}

/** The team's board. A call that takes a lease throws `lease_lost` once that lease is no longer current. */
export interface Tasks {
  create(task: NewTask, options?: ActingOptions): Promise<Task>;
  /** Undefined if there was nothing to claim in time. An aborted claim takes no task. */
  claim(options?: ClaimOptions): Promise<ClaimedTask | undefined>;
  /** Starts the lease's time afresh. Call it well before that is up. */
  renew(task: TaskLease, options?: CallOptions & { ttlMs?: number }): Promise<Task>;
  complete(task: TaskLease, options?: CallOptions & { result?: string }): Promise<Task>;
  /** The task is offered again after a backoff, or failed if it has no attempts left. */
  fail(task: TaskLease, options?: CallOptions & { reason?: string }): Promise<Task>;
  /** Hands the task back at once. It costs no attempt. */
  release(task: TaskLease, options?: CallOptions): Promise<Task>;
  get(id: number, options?: CallOptions): Promise<Task>;
  /** In id order. */
  list(filter?: TaskFilter): AsyncGenerator<Task, void, undefined>;
}

export interface Queues {
  /** Does nothing if the queue is there. */
  add(name: string, options?: CallOptions): Promise<void>;
  list(options?: CallOptions): Promise<Queue[]>;
  /** Refused while the queue has unfinished tasks. */
  remove(name: string, options?: CallOptions): Promise<void>;
}
