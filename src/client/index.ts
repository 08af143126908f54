export { type ErrorCode, PostriderError } from '../core/errors.js';
export type { DeliveryState, Kind, TaskStatus } from '../core/vocabulary.js';
export { Postrider } from './postrider.js';
export type * from './types.js';
