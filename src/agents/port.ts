// The port between Postrider and one agent client, such as Codex. Each client is a folder beside this file.
import type { EventEmitter } from 'node:events';
import type { Project } from '../config/projects.js';
import type { Logger } from '../core/monitoring/logger.js';
import type { Problem } from '../core/monitoring/team-status.js';
import type { Service } from '../platform/async/service.js';

export type { Project };

export interface AgentClient {
  /** As `postrider setup` takes it. */
  readonly name: string;
  /** The agent's name, unless `--as` gives another. */
  readonly defaultAgent: string;
  /** True if its plan mounts the agent. Otherwise `setup` reserves the name for the client's sessions. */
  readonly isMounted?: boolean;
  /** Whether this is the client that introduces itself so over MCP. */
  recognizes(clientInfoName: string): boolean;
  /**
   * What connects the client in that project. It only reads, and throws for a file that it cannot parse.
   * Once all is in place, its edits change nothing, which is how `doctor` checks a project.
   */
  planSetup(project: Project): SetupPlan | Promise<SetupPlan>;
  /** What takes just those additions out again. It only reads. */
  planUndo(project: Project): SetupPlan | Promise<SetupPlan>;
  /** For a client that `postrider spawn` can start in a terminal. */
  readonly launch?: Launcher;
  /** One more line for the MCP server's instructions. */
  readonly instructions?: string;
  /** What an MCP server must declare to this client, under `capabilities.experimental`. */
  readonly experimentalCapabilities?: Record<string, object>;
  /** Called in the MCP server, for the session that started it. It starts nothing. */
  sessionOf(context: SessionContext): ClientSession;
}

export interface Launcher {
  /** What `profile add --permission-mode` takes, in the client's own words. */
  readonly permissionModes: readonly string[];
  /** Connects the client for this one run, and changes none of the user's settings. */
  plan(request: LaunchRequest): LaunchPlan;
}

export interface LaunchRequest {
  project: Project;
  /** A private folder for the plan's files. */
  folder: string;
  /** The variables that the MCP server needs. */
  serverEnv: Record<string, string>;
  permissionMode: string | undefined;
  /** The project is a new tree of code that the host's owner has agreed to take, so nobody is to be asked about it. */
  isTrusted: boolean;
}

export interface LaunchPlan {
  command: string[];
  env?: Record<string, string>;
  /** Their texts, by path. */
  files?: Record<string, string>;
  /** Symbolic links beside those, each with its target. */
  links?: Record<string, string>;
}

export interface SetupPlan {
  /** Those that change nothing are passed over. `setup` refuses a tracked file, and keeps a new one out of `git status`. */
  edits: SettingsEdit[];
  /** Whatever is not an edit of a file, such as a mount. Each runs after the edits, and is safe to repeat. */
  actions?: { summary: string; run(): Promise<void> }[];
  /** An action moves the agent's name from another mount of this host, so the hub is not asked whether it is free. */
  movesName?: boolean;
  /** What the user must know or do next. */
  notes?: string[];
}

export interface SettingsEdit {
  path: string;
  /** What the edit is for, as in "add the MCP server". */
  summary: string;
  /** Undefined for a file that does not exist, before or after. */
  before: string | undefined;
  after: string | undefined;
}

export interface SessionContext {
  /** The project's folder if it was set up, and otherwise the working folder. */
  folder: string;
  home: string;
  /** Only a session in a project that was set up is woken. */
  project?: Project;
  log: Logger;
}

/** `waiting` is at a dialog. `gone` is for a client that keeps the MCP server after its window has closed. */
export type SessionState = 'working' | 'waiting' | 'idle' | 'gone';

/** One running session of a client. It emits `change` when its state does. */
export interface ClientSession extends Service, EventEmitter<{ change: [] }> {
  /** Undefined while it is not known. */
  readonly state: SessionState | undefined;
  /** After `start`: true for a server that only serves a part of another session, and so must register no agent. */
  readonly isSubagent?: boolean;
  /** The client's own way to prompt an idle session. It throws if that way does not work, and tmux is tried instead. */
  wake?(text: string): Promise<void>;
  /** Whether the environment's `TMUX_PANE` is this session's own. */
  readonly ownsPane: boolean;
  /** Sees each tool call's `_meta`. Returns true for a call that is the client's own signal, and not the model's. */
  onToolCall?(tool: string, meta: Record<string, unknown>): boolean;
  /** Set after `start` if the session's agent belongs to a mount. The server then registers none, and wakes nobody. */
  readonly mountedAgent?: MountedAgent;
}

/** An agent whose mail the relay delivers to the client's own files. */
export interface MountedAgent {
  readonly name: string;
  unreadCount(): number;
  /** Calls `handOver` with what is unread, and marks that as read once the call has resolved. */
  readMail(
    handOver: (messages: { id?: string; from: string; body: string; replyTo?: string }[]) => Promise<void>,
  ): Promise<void>;
  /** From now on it hands its mail to the idle session by itself, except what `pausedAmong` names. */
  startWaking(pausedAmong: (messages: { id: string; replyTo?: string }[]) => Promise<Set<string>>): void;
  problems(): Problem[];
}
