import { SECOND } from '../core/duration.js';
import { overTheRate } from '../core/limits.js';

/** These keep or finish what a token already has. Refusing one would cost a lease or a result, or repeat a message. */
const NEVER_REFUSED = [
  ...['RenewLease', 'CompleteTask', 'FailTask', 'ReleaseTask', 'AbandonClaim'],
  ...['KeepClaims', 'Acknowledge'],
];

/** A bucket for each token, which holds one second's calls. */
export class RateLimiter {
  /** When each bucket will be full again. Only tokens that the hub issued get here, so this stays small. */
  readonly #fullAt = new Map<string, number>();

  admit(secretHash: string, method: string, callsPerSecond: number): void {
    if (NEVER_REFUSED.includes(method)) return;
    const now = performance.now();
    const owedMs = Math.max(0, (this.#fullAt.get(secretHash) ?? 0) - now) + SECOND / callsPerSecond;
    if (owedMs > SECOND) throw overTheRate(callsPerSecond);
    this.#fullAt.set(secretHash, now + owedMs);
  }
}
