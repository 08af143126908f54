export { type ErrorCode, PostriderError } from '../core/errors.js';
export type {
  AgentStatus,
  Backlog,
  Failure,
  HostStatus,
  LeaseStatus,
  Problem,
  QueueStatus,
  TeamEvent,
  TeamEventType,
  TeamStatus,
} from '../core/monitoring.js';
export type {
  Agent,
  AgentState,
  DeliveryState,
  Kind,
  TaskEventType,
  TaskStatus,
} from '../core/vocabulary.js';
export { Postrider } from './postrider.js';
export type * from './task-types.js';
export type * from './types.js';
