// The port between the relay and one tool's files. docs/contributing.md shows how other protocols fit it.
import type { Activity } from '../../core/team/activity.js';
import type { Limits } from '../../core/mail/limits.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Draft, Mail } from '../../core/mail/message.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import type { Assignment, TaskFiles } from './task-files.js';
import type { Waking } from './waking.js';

export type LayoutOptions = Record<string, string>;

/** Where a mount is. Its root is a real path. */
export interface MountLocation {
  root: string;
  options: LayoutOptions;
}

/** One tool's on-disk protocol. */
export interface Layout {
  readonly name: string;
  /** Whether its agents can complete a task that is handed to them, by a reply or a move. Its mounts then have `withdraw`. */
  readonly canServe: boolean;
  /** Whether the tool starts and ends agents by itself, so that the mount's agents are those that `findAgents` shows. */
  readonly spawnsAgents?: boolean;
  /** Whether nothing on disk is named after a member that lives elsewhere. */
  readonly namesOnlyOwnAgents?: boolean;
  /** For a layout with options: checks those asked for, and fills in the rest. Mounts of one root must differ in them. */
  chooseOptions?(root: string, team: string, asked: LayoutOptions): LayoutOptions;
  /** The sign by which a folder, which need not exist, looks like this tool's, such as a path in it. */
  recognizes?(folder: string): string | undefined;
  /** Why the tool cannot have an agent of that name. */
  whyNotAnAgent?(name: string): string | undefined;
  /** The agents that the folder shows, perhaps with names that are not valid. Undefined if it cannot tell just now. */
  findAgents(location: MountLocation): string[] | undefined;
  /** Creates what these agents need. Safe to repeat. */
  prepare(location: MountLocation, agents: string[]): Promise<void>;
  /** What to do about an agent that is there, and whose name another host holds. */
  adviceOnHeldName?(location: MountLocation, name: string): string | undefined;
  /** Takes the relay's additions out of the tool's own files, at `unmount`. Safe to repeat. */
  cleanUp?(location: MountLocation): Promise<void>;
  /** For a tool whose agents wait for answers: where one goes that names no message, but something of the tool's. */
  routeAnswer?(target: string): { to: string[]; data: object } | undefined;
  /** What a user must do next, such as the command that starts each agent. */
  instructions?(
    location: MountLocation,
    mounted: { team: string; agents: string[]; wakes: { agent: string; target: string }[] },
  ): string;
  /** For `postrider doctor`. It changes nothing. */
  needs(location: MountLocation, agents: string[]): Needs;
  /** For `doctor --repair`: the delivered messages that an agent's files still name, by id. It changes nothing. */
  deliveredTo?(location: MountLocation, agent: string): Map<string, Ticket>;
  /** Touches nothing yet. */
  open(location: MountLocation, context: MountContext): Mount;
}

export interface Needs {
  /** The relay must be able to write to those of them that exist. */
  folders: string[];
  /** The tool's locks, which nobody should hold for long. They need not exist. */
  locks?: string[];
  programs?: ('git' | 'tmux')[];
  /** Anything else that it needs and does not have. */
  lacks?: Pick<Problem, 'text' | 'fix'>[];
}

/** A name in the team. */
export interface Member {
  name: string;
  /** `local`: it lives in this mount. */
  is: 'local' | 'remote' | 'queue' | 'command line';
  /** Of its folder, if it has one. */
  layout?: string;
  host?: string;
  /** It has approved a request to shut down, and shown no life since. */
  hasStopped: boolean;
}

/** Records of one kind. Changes are visible at once, and reach the disk in order, with the relay's own. */
export interface Table<T> {
  get(key: string): T | undefined;
  put(key: string, value: T): void;
  delete(key: string): void;
  /** In key order, from the disk, after everything put so far has been written. */
  entries(keyPrefix?: string, fromKey?: string): AsyncGenerator<[string, T]>;
}

/** For a layout that has no place of its own among the tool's files. */
export interface LayoutStore {
  table<T>(name: string): Table<T>;
  /** Resolves once every change so far would outlast a power cut. */
  sync(): Promise<void>;
}

export interface MountContext {
  team: string;
  log: Logger;
  store: LayoutStore;
  limits: () => Limits;
  members: () => Member[];
  /** Whether the hub is there, so that `members` is up to date. */
  isConnected: () => boolean;
  /** Sends one of this mount's agents a notice. */
  notify: (agent: string, body: string, dataJson?: string) => void;
  /** Has `collect` called, for a change that no folder shows. */
  collectSoon: () => void;
  /** For what the tool shows of an agent other than by mail that the relay carries. */
  reportActivity: (agent: string, activity: Omit<Activity, 'at'>) => void;
  /** The board's id for a task that was assigned in its file. Undefined until the board has ruled on that. */
  boardIdOf: (assignment: Assignment) => number | 'refused' | undefined;
}

/** Whatever a layout needs to find something again after a restart. The relay journals it as JSON, unread. */
export type Ticket = Record<string, string>;

export interface Mount {
  /** If the tool has task files of its own. */
  readonly tasks?: TaskFiles;
  readonly waking: Waking;
  /** For a tool whose mail hands over commits: the folder of its git repository. */
  readonly repository?: string;
  /** Whether all of an accepted message is in `memory` until `conclude`. The relay's copy then needs no sync of its own. */
  readonly acceptsIntoStore?: boolean;
  /** Whether a file that has vanished is a taken message. `rm -r` starts the same way, so the relay looks twice. */
  readonly takesByDeleting?: boolean;

  /** Where a message's attachments go, made if need be. Without it they go to the relay's home, and the body says where. */
  attachmentFolder?(agent: string, id: string): Promise<string>;

  /** Whether the agent takes all tasks of one priority together. */
  takesBatches?(agent: string): boolean;

  /** Keeps the tool's own roster in line with the team. Runs when that changes, and when a `roster` place does. */
  syncRoster?(): Promise<void>;

  /** What is wrong just now that only the tool's files show. */
  problems?(): Problem[];

  /** Where to look for changes. A layout with no outboxes takes outgoing mail from the remote members' places. */
  watchedFolders(): WatchedFolder[];

  /**
   * Accepts some of what waits in an outgoing place, oldest first, and refuses what is wrong in the tool's own way.
   * Acceptance is durable: until `conclude`, a crash makes this return the same message under the same id.
   */
  collect(member: string, intake: Intake): Promise<Collected>;
  /** Shows the sender how it went: once every copy is stored or failed, and again on a later failure. Safe to repeat. */
  reportOutcome(ticket: Ticket, outcome: Outcome): Promise<void>;
  /** Word of what a recipient has done with a message of this mount. None comes while the relay is cut off. */
  reportProgress?(id: string, state: 'taken' | 'done'): Promise<void>;
  /** The team's ids for what this mount's agents sent under one id of the tool's own. */
  teamIdsOf?(ownId: string): Promise<string[]>;

  /** Prepares deliveries out of the agent's sight, durably enough for `fateOf`. One result for each, in order. */
  stage(agent: string, deliveries: IncomingDelivery[]): Promise<Staged[]>;
  /** Makes staged deliveries, perhaps none, visible, in order, and durable. If it throws, the relay asks for each one's fate. */
  commit(agent: string, tickets: Ticket[]): Promise<void>;
  /** Whether `commit` reached a staged delivery, even if the agent has consumed it. Throws if it is too early to tell. */
  commitStatus(agent: string, ticket: Ticket): Promise<'committed' | 'not committed' | 'unknown'>;
  /** Throws away everything staged for the agent. The relay has forgotten those tickets by then. */
  discardStaged(agent: string): Promise<void>;

  /** What the agent has done with delivered messages, by id. It leaves out those that are untouched. */
  observe(agent: string, delivered: ReadonlyMap<string, { ticket: Ticket }>): Promise<Progress[]>;

  /** Takes a delivered message back. False if the agent was quicker, and it is not to be taken from there. Safe to repeat. */
  withdraw?(agent: string, ticket: Ticket, options: { evenIfTaken: boolean }): Promise<boolean>;
}

/** A folder whose changes are worth a look. Hints may be lost: the relay also looks at every place on a timer. */
export type WatchedFolder =
  | { folder: string; holds: 'outgoing' | 'delivered'; member: string }
  | { folder: string; holds: 'agents' | 'roster' | 'tasks' };

export interface Intake {
  newId: () => string;
  /** Whether the relay has an accepted message already, so that it need not be read again. */
  has: (id: string) => boolean;
}

export interface Accepted {
  id: string;
  draft: Draft;
  ticket: Ticket;
  /** Real paths of files to send along. The relay takes its own copies. */
  files?: string[];
  /** The abbreviation of a commit in the mount's `repository`, to send along. */
  commit?: string;
}

export interface Collected {
  accepted: Accepted[];
  /** Set when there is more to take, or a file to look at again, with no further hint. */
  againInMs?: number;
  /** For a tool whose outgoing places also show what its agents do with their mail: who is worth observing. */
  changedInboxes?: string[];
  hasNewFolders?: boolean;
}

export interface Outcome {
  failures: { to: string; reason: string }[];
  /** The recipients whose copies are delivered or on their way. */
  others: string[];
}

export interface IncomingDelivery {
  message: Mail;
  /** Rises with each delivery on this host, across restarts and whatever the clock does. */
  arrival: number;
}

export type Staged =
  | { result: 'staged'; ticket: Ticket }
  /** Not now. Later mail from the same sender waits behind it. */
  | { result: 'wait'; reason: string }
  /** Never. It goes back to its sender. */
  | { result: 'refused'; reason: string };

export interface Progress {
  id: string;
  /**
   * `delivered` is for a message of which nothing can be observed, for now or for good. It does not count as unread.
   * `lost` is for one that the agent will never see. Its sender is told, unless it had been taken.
   */
  state: 'delivered' | 'taken' | 'done' | 'lost';
  /** Why it is lost, as a sentence with no full stop. */
  reason?: string;
  /** Nothing more can be learnt about it. */
  final: boolean;
}
