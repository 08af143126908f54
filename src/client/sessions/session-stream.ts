import type { ClientDuplexStream } from '@grpc/grpc-js';
import { PostriderError } from '../../core/errors.js';
import { isTransient } from '../../core/mail/limits.js';
import { backoffMs } from '../../core/text/duration.js';
import { shortened } from '../../core/text/text.js';
import { aborted, onAbort, pause, Scope, within } from '../../platform/async/abort.js';
import type { HoldSessionRequest as Request } from '../../rpc/generated/postrider/v1/HoldSessionRequest.js';
import type { HoldSessionResponse__Output as Response } from '../../rpc/generated/postrider/v1/HoldSessionResponse.js';
import { teamService } from '../../rpc/services.js';
import { MAX_REPORTED_PROBLEMS, wireSessionProblem } from '../../rpc/session-values.js';
import { sessionStateCodec } from '../../rpc/wire-values.js';
import type { Channel } from '../transport/channel.js';
import type { SessionReport } from './session-types.js';

/** Beyond the client's time limit: a gateway may wait for an earlier session, and for other gateways. */
const OPENING_MS = 10_000;
/** For the gateway to confirm that the name is free again. */
const CLOSING_MS = 1000;

interface Connected {
  stream: ClientDuplexStream<Request, Response>;
  /** Resolves with the cause once the stream has ended. */
  cut: Promise<PostriderError>;
}

/** The stream by which a session keeps its name and sends its reports. */
export class SessionStream {
  readonly #channel: Channel;
  readonly #life: Scope;
  #request: Request;
  #report: SessionReport = {};
  #connected: Connected | undefined;
  #isClosing = false;

  constructor(channel: Channel, request: Request) {
    this.#channel = channel;
    this.#request = request;
    this.#life = channel.scope(undefined);
  }

  get isConnected(): boolean {
    return this.#connected !== undefined;
  }

  /** Tries until that time. If the response names an agent, the stream stays open, and `keep` must follow. */
  async open(giveUpAt: number, signal?: AbortSignal): Promise<Response> {
    const detach = onAbort(signal, this.#life.end);
    try {
      for (let failures = 1; ; failures++) {
        const outcome = await this.#connect();
        if (!(outcome instanceof PostriderError)) return outcome;
        if (!isTransient(outcome) || performance.now() >= giveUpAt) throw outcome;
        await pause(backoffMs(failures, 50, 500), this.#life.signal);
      }
    } finally {
      detach();
    }
  }

  /** Opens the stream again whenever it is cut. Resolves once the session is over, with the cause unless it was closed. */
  async keep(): Promise<PostriderError | undefined> {
    try {
      for (;;) {
        const cause = await this.#connected?.cut;
        this.#connected = undefined;
        if (this.#isClosing) return undefined;
        if (cause && !isTransient(cause)) throw cause;
        await pause(50, this.#life.signal);
        await this.open(Infinity);
      }
    } catch (error) {
      return this.#life.signal.aborted ? undefined : (error as PostriderError);
    } finally {
      this.#life.end();
    }
  }

  report(report: SessionReport): void {
    const fields = wireReport(report);
    this.#report = report;
    if (!this.#isClosing) this.#connected?.stream.write(fields);
  }

  async close(): Promise<void> {
    const connected = this.#connected;
    this.#isClosing = true;
    connected?.stream.end();
    if (connected)
      await within(new Scope([], CLOSING_MS), (late) => Promise.race([connected.cut, aborted(late)]));
    this.#life.end();
  }

  async #connect(): Promise<Response | PostriderError> {
    const channel = this.#channel;
    const attempt = new Scope([this.#life.signal]);
    const timer = setTimeout(attempt.end, channel.timeoutMs + OPENING_MS);
    try {
      const stream = await channel.duplex(teamService.HoldSession, attempt.signal);
      const cut = new Promise<unknown>((resolve) => {
        stream.on('error', resolve);
        // After the error, if there is one.
        stream.on('status', () =>
          setImmediate(resolve, new PostriderError('unreachable', 'The gateway hung up')),
        );
      }).then((cause) => {
        attempt.end();
        return channel.errorFrom(cause, this.#life.signal);
      });
      const sent = this.#report;
      stream.write({ ...this.#request, ...wireReport(sent) });
      const outcome = await Promise.race([
        new Promise<Response>((resolve) => stream.on('data', resolve)),
        cut,
      ]);
      if (outcome instanceof PostriderError || !outcome.agent) {
        attempt.end();
        return outcome;
      }
      this.#request = { ...this.#request, agent: outcome.agent };
      this.#connected = { stream, cut };
      if (this.#report !== sent) this.report(this.#report);
      return outcome;
    } catch (cause) {
      attempt.end();
      return channel.errorFrom(cause, this.#life.signal);
    } finally {
      clearTimeout(timer);
    }
  }
}

function wireReport({ state, problems = [] }: SessionReport): Request {
  return {
    state: state && sessionStateCodec.encode(state),
    problems: problems.slice(0, MAX_REPORTED_PROBLEMS).map((problem) =>
      wireSessionProblem({
        ...problem,
        text: shortened(problem.text, 1000),
        fix: shortened(problem.fix, 1000),
      }),
    ),
  };
}
