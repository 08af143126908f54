import { type ErrorCode, PostriderError } from '../core/errors.js';

export const EXIT = { failed: 1, usage: 2, nothing: 3, conflict: 4, denied: 5, unreachable: 6 } as const;

const EXIT_CODES: Record<ErrorCode, number> = {
  invalid: EXIT.usage,
  not_found: EXIT.usage,
  already_exists: EXIT.conflict,
  wrong_state: EXIT.conflict,
  lease_lost: EXIT.conflict,
  unauthenticated: EXIT.denied,
  denied: EXIT.denied,
  unreachable: EXIT.unreachable,
  exhausted: EXIT.failed,
  cancelled: EXIT.failed,
  unsupported: EXIT.failed,
  internal: EXIT.failed,
};

export function exitCodeOf(error: unknown): number {
  return error instanceof PostriderError ? EXIT_CODES[error.code] : EXIT.failed;
}
