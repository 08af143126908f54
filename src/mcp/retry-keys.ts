import { randomUUID } from 'node:crypto';
import { hasCode } from '../core/errors.js';
import { digestOf } from '../identity/secrets.js';
import type { ToolCall } from './call.js';

/**
 * A call that timed out may have taken effect, and the model will repeat it. So the same arguments get the same
 * idempotency key until the model has been told how their call ended.
 */
export class RetryKeys {
  readonly #unconfirmed = new Map<string, string>();

  async run<T>(request: object, call: ToolCall, work: (idempotencyKey: string) => Promise<T>): Promise<T> {
    const digest = digestOf(JSON.stringify(request));
    const key = this.#unconfirmed.get(digest) ?? randomUUID();
    this.#unconfirmed.set(digest, key);
    try {
      const result = await work(key);
      void call.written.then((isWritten) => isWritten && this.#unconfirmed.delete(digest));
      return result;
    } catch (error) {
      // These say nothing of how an earlier try ended.
      if (!hasCode(error, 'unreachable', 'cancelled', 'exhausted')) this.#unconfirmed.delete(digest);
      throw error;
    }
  }
}
