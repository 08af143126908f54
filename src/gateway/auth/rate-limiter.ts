import { SECOND } from '../../core/text/duration.js';
import { type Limits, rateLimitError, openCallLimitError } from '../../core/mail/limits.js';
import { onAbort } from '../../platform/async/abort.js';
import type { Call } from '../server/calls.js';
import { SUPPORT_METHODS } from './permissions.js';

/** These keep or finish what a token already has. Refusing one would cost a lease or a result, or repeat a message. */
const UNCOUNTED = [
  ...['RenewLease', 'CompleteTask', 'FailTask', 'ReleaseTask', 'AbandonClaim'],
  ...['KeepClaims', 'Acknowledge', ...SUPPORT_METHODS],
];

interface Usage {
  /** When its bucket, which holds one second's calls, will be full again. */
  fullAt: number;
  openCalls: number;
}

/** Limits how fast each token calls, and how many calls it has open. */
export class RateLimiter {
  /** Only tokens that the hub issued get here, so this stays small. */
  readonly #usages = new Map<string, Usage>();

  admit(secretHash: string, { method, signal }: Call, { callsPerSecond, openCalls }: Limits): void {
    const usage = this.#usages.get(secretHash) ?? { fullAt: 0, openCalls: 0 };
    this.#usages.set(secretHash, usage);
    const isCounted = !UNCOUNTED.includes(method);
    // Calls that finish work may go up to twice the limit.
    if (usage.openCalls >= (isCounted ? openCalls : 2 * openCalls)) throw openCallLimitError(openCalls);
    if (isCounted) {
      const now = performance.now();
      const owedMs = Math.max(0, usage.fullAt - now) + SECOND / callsPerSecond;
      if (owedMs > SECOND) throw rateLimitError(callsPerSecond);
      usage.fullAt = now + owedMs;
    }
    usage.openCalls++;
    onAbort(signal, () => usage.openCalls--);
  }
}
