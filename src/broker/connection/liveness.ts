import type { Socket } from 'node:net';
import { type NatsConnection, TimeoutError } from '@nats-io/transport-node';
import { DAY, MINUTE, SECOND } from '../../core/text/duration.js';
import { pause } from '../../platform/async/abort.js';

const CHECK_EVERY_MS = 2 * SECOND;
/** Two pings go out in that time. */
const QUIET_MS = 10 * SECOND;
/** More than pings and their answers come to between two checks. */
const PINGS_BYTES = 64;

/** The client reports only whole messages, and a slow link may need minutes for one. Its version is pinned for this. */
interface Internals {
  protocol: { transport: { socket?: Socket }; sendCommand: (command: string) => void };
}

/** Judges a connection by whether bytes arrive, and starts a request's time only once it has crossed the link. */
export class Liveness {
  /** Whether the connection was closed because nothing came. */
  fellSilent = false;
  readonly #nats: NatsConnection;
  #nextRoundTrip: Promise<void> | undefined;

  /** `furtherQuietMs` allows for what is on its way. */
  constructor(nats: NatsConnection, furtherQuietMs: () => number) {
    this.#nats = nats;
    // The JetStream client makes its calls through this too.
    const request = nats.request.bind(nats);
    nats.request = (subject, data, options) =>
      this.answered(request(subject, data, { ...options, timeout: DAY }), options?.timeout ?? SECOND);
    this.#watch(furtherQuietMs);
  }

  /** Resolves once the server has all that was sent before, and all that it had sent by then is here. Or once it is gone. */
  roundTrip(): Promise<void> {
    return (this.#nextRoundTrip ??= pause(50).then(async () => {
      this.#nextRoundTrip = undefined;
      await this.#nats.flush().catch(() => undefined);
      // Whatever came just before the server's answer is handed on first.
      await new Promise(setImmediate);
    }));
  }

  /** Fails if the server has had the request for `limitMs` and has not answered. Time on the link does not count. */
  answered<T>(answer: Promise<T>, limitMs: number): Promise<T> {
    return new Promise((resolve, reject) => {
      let timer: NodeJS.Timeout | undefined;
      const afterRoundTrip = (ms: number, next: () => void): void => {
        timer = setTimeout(() => void this.roundTrip().then(() => timer && next()), ms);
      };
      // Most answers come before the first of these, and cost no ping.
      const usualMs = Math.min(SECOND, limitMs / 2);
      afterRoundTrip(usualMs, () => afterRoundTrip(limitMs - usualMs, () => reject(new TimeoutError())));
      void answer.then(resolve, reject).finally(() => {
        clearTimeout(timer);
        timer = undefined;
      });
    });
  }

  #watch(furtherQuietMs: () => number): void {
    const nats = this.#nats;
    const { protocol } = nats as unknown as Internals;
    let [bytes, messages, quietMs] = [0, 0, 0];
    // Checks are counted instead of time, since a process that was suspended has not yet read what came meanwhile.
    const timer = setInterval(() => {
      const [bytesNow, messagesNow] = [protocol.transport.socket?.bytesRead ?? bytes, nats.stats().inMsgs];
      quietMs = bytesNow === bytes ? quietMs + CHECK_EVERY_MS : 0;
      // The server's ping may be queued behind the record that is coming in, and it would give up on us.
      if (messagesNow === messages && bytesNow - bytes > PINGS_BYTES) protocol.sendCommand('PONG\r\n');
      [bytes, messages] = [bytesNow, messagesNow];
      if (quietMs < Math.min(QUIET_MS + furtherQuietMs(), MINUTE)) return;
      this.fellSilent = true;
      void nats.close();
    }, CHECK_EVERY_MS).unref();
    void nats.closed().then(() => clearInterval(timer));
  }
}
