import { status } from '@grpc/grpc-js';
import type { ErrorCode } from '../core/errors.js';

export const STATUS_OF: Record<ErrorCode, status> = {
  invalid: status.INVALID_ARGUMENT,
  not_found: status.NOT_FOUND,
  already_exists: status.ALREADY_EXISTS,
  wrong_state: status.FAILED_PRECONDITION,
  lease_lost: status.ABORTED,
  unauthenticated: status.UNAUTHENTICATED,
  denied: status.PERMISSION_DENIED,
  exhausted: status.RESOURCE_EXHAUSTED,
  unreachable: status.UNAVAILABLE,
  cancelled: status.CANCELLED,
  unsupported: status.UNIMPLEMENTED,
  internal: status.INTERNAL,
};

export function codeOf(grpcStatus: status): ErrorCode {
  if (grpcStatus === status.DEADLINE_EXCEEDED) return 'unreachable';
  return (Object.keys(STATUS_OF) as ErrorCode[]).find((code) => STATUS_OF[code] === grpcStatus) ?? 'internal';
}
