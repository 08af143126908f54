import type { Socket } from 'node:net';
import { PING_BYTES } from '../../rpc/wire-values.js';

export interface SocketTimeouts {
  timeoutMs: number;
  keepaliveMs: number;
}

/**
 * Judges a connection by the bytes that it moves. gRPC's own deadlines and ping time-outs cannot: on a slow
 * link, answers and pings wait behind whatever is under way.
 */
export class SocketWatch {
  readonly tickMs: number;
  /** When it last carried more than pings. */
  movedAt = -Infinity;
  readonly #timeouts: SocketTimeouts;
  #socket: Socket | undefined;
  #seen = { read: 0, written: 0 };
  #calls = 0;
  /** Nothing has come since the latest call began. */
  #awaitsBytes = false;
  #silentTicks = 0;
  #timer: NodeJS.Timeout | undefined;
  #onIdle: (() => void) | undefined;

  constructor(timeouts: SocketTimeouts) {
    this.#timeouts = timeouts;
    this.tickMs = Math.min(Math.max(20, Math.min(timeouts.timeoutMs, timeouts.keepaliveMs) / 5), 1000);
  }

  get bytesRead(): number {
    return this.#socket?.bytesRead ?? 0;
  }

  readonly attach = (socket: Socket): void => {
    [this.#socket, this.#seen, this.#silentTicks] = [socket, { read: 0, written: 0 }, 0];
  };

  readonly noteProgress = (): void => {
    this.movedAt = performance.now();
  };

  /** While a call is open gRPC pings, so silence means a dead connection. Returns a function that ends the call. */
  beginCall(): () => void {
    if (!this.#timer) {
      this.#sample();
      this.#timer = setInterval(this.#tick, this.tickMs).unref();
    }
    this.#calls++;
    this.#awaitsBytes = true;
    return () => {
      if (--this.#calls === 0) this.#onIdle?.();
    };
  }

  whenIdle(listener: () => void): void {
    this.#onIdle = listener;
    if (this.#calls === 0) listener();
  }

  /**
   * Expires after `ms`, but not until the connection has stood still for the client's time-out. Returns a
   * function that cancels it.
   */
  deadline(ms: number, expire: () => void): () => void {
    const check = (): void => {
      const leftMs = this.movedAt + this.#timeouts.timeoutMs - performance.now();
      if (leftMs > 0) timer = setTimeout(check, leftMs);
      else expire();
    };
    let timer = setTimeout(check, Math.min(ms, 2 ** 31 - 1));
    return () => clearTimeout(timer);
  }

  /** The bytes of both directions since the last sample, or 0 if none has come in. */
  #sample(): number {
    const before = this.#seen;
    const now = (this.#seen = { read: this.bytesRead, written: this.#socket?.bytesWritten ?? 0 });
    if (now.read === before.read) return 0;
    [this.#silentTicks, this.#awaitsBytes] = [0, false];
    return now.read - before.read + now.written - before.written;
  }

  /** It counts ticks and not time, since a process that was held up has yet to read what came meanwhile. */
  readonly #tick = (): void => {
    const bytes = this.#sample();
    if (bytes > PING_BYTES) this.noteProgress();
    if (this.#socket?.destroyed || (this.#calls === 0 && !this.#awaitsBytes)) {
      if (this.#calls > 0) return;
      clearInterval(this.#timer);
      this.#timer = undefined;
    } else if (
      bytes === 0 &&
      ++this.#silentTicks >= Math.max(2, (2 * this.#timeouts.keepaliveMs) / this.tickMs - 1)
    ) {
      this.#socket?.destroy();
    }
  };
}
