import { assertAttachmentSize } from '../../core/mail/attachment.js';
import { SECOND } from '../../core/text/duration.js';
import { hasCode } from '../../core/errors.js';
import { assertMessageSize, KIB, largestRequestBytes, type Limits } from '../../core/mail/limits.js';

/** Anything smaller is hardly slower to send than to ask about. */
export const WORTH_ASKING_BYTES = 64 * KIB;
const KEEP_MS = 10 * SECOND;

type Sizes = Pick<Limits, 'messageBytes' | 'attachmentBytes'>;

const bytesOf = (text: unknown): number => (typeof text === 'string' ? Buffer.byteLength(text) : 0);

/** Refuses what the gateway would refuse for its size, before it is uploaded. */
export class SizeLimits {
  readonly #ask: (signal: AbortSignal | undefined) => Promise<Sizes>;
  #known: { sizes: Sizes; at: number } | undefined;

  constructor(ask: (signal: AbortSignal | undefined) => Promise<Sizes>) {
    this.#ask = ask;
  }

  /** `bytes` is the size of the whole request, once that is known. */
  async checkRequest(
    request: { body?: unknown; dataJson?: unknown },
    bytes: number,
    signal?: AbortSignal,
  ): Promise<void> {
    const messageBytes = request.body === undefined ? 0 : bytesOf(request.body) + bytesOf(request.dataJson);
    if (Math.max(messageBytes, bytes) <= WORTH_ASKING_BYTES) return;
    const sizes = await this.#sizes(signal);
    assertMessageSize(messageBytes, sizes);
    if (bytes > largestRequestBytes(sizes.messageBytes)) assertMessageSize(bytes, sizes);
  }

  async checkAttachment(name: string, bytes: number, signal?: AbortSignal): Promise<void> {
    if (bytes > WORTH_ASKING_BYTES) assertAttachmentSize(name, bytes, await this.#sizes(signal));
  }

  async attachmentBytes(signal?: AbortSignal): Promise<number> {
    return (await this.#sizes(signal)).attachmentBytes;
  }

  async #sizes(signal: AbortSignal | undefined): Promise<Sizes> {
    if (this.#known && performance.now() - this.#known.at < KEEP_MS) return this.#known.sizes;
    const sizes = await this.#ask(signal).catch((error: unknown) => {
      // An older gateway lacks this call.
      if (!hasCode(error, 'unsupported')) throw error;
      return { messageBytes: Infinity, attachmentBytes: Infinity };
    });
    this.#known = { sizes, at: performance.now() };
    return sizes;
  }
}
