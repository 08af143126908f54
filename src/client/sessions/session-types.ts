import type { PostriderError } from '../../core/errors.js';
import type { ReportedState, SessionProblem } from '../../core/vocabulary.js';
import type { CallOptions } from '../types.js';

/** Sessions of the same client in the same project get the same names. */
export interface SessionPlace extends CallOptions {
  /** The agent client, such as `codex`. */
  client: string;
  /** The project's folder, as a real path. */
  project: string;
}

/** The signal is only for the opening. */
export interface SessionOptions extends SessionPlace {
  /** Needed with a host's token. With an agent's, it can only be that agent's name. */
  name?: string;
  /** Speak for the mounted agent of that name on this host. Its mail still goes to its folder. */
  mounted?: boolean;
}

export interface ReserveNameOptions extends SessionPlace {
  name: string;
  /** Throw what the call would throw, and change nothing. */
  checkOnly?: boolean;
}

export interface ReleaseNamesOptions extends SessionPlace {
  /** Only this name and its numbered ones. Default: all. */
  name?: string;
}

export interface SessionReport {
  /** Unset while it is not known. */
  state?: ReportedState;
  /** The first five count. Their subject is always the session's agent. */
  problems?: SessionProblem[];
}

/** It waits out outages by itself, and never changes its name. */
export interface OpenSession<Client> {
  /** The name that it got. */
  readonly agent: string;
  /** The name that it asked for. If that differs, `agent` is numbered. */
  readonly wanted: string;
  /** Acts as `agent`, and is closed when the session ends. */
  readonly client: Client;
  readonly isConnected: boolean;
  /**
   * Resolves when the session is over: with nothing after `close`, and otherwise with the cause, whose reason
   * may be `session_replaced`, `name_released`, `revoked` or `expired`.
   */
  readonly ended: Promise<PostriderError | undefined>;
  /** Replaces the last report, and is repeated after an outage. */
  report(report: SessionReport): void;
  close(): Promise<void>;
}
