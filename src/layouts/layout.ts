// The port between the relay and one tool's files. docs/architecture.md shows how other protocols fit it.
import type { Limits } from '../core/limits.js';
import type { Logger } from '../core/logger.js';
import type { Draft, Message } from '../core/message.js';

/** One tool's on-disk protocol. Roots are real paths. */
export interface Layout {
  readonly name: string;
  /** Whether its agents can complete a task that is handed to them, by a reply or a move. Its mounts then have `withdraw`. */
  readonly canServe: boolean;
  /** The agents that the folder shows. It may include names that are not valid. */
  findAgents(root: string): string[];
  /** Creates what an agent needs. Safe to repeat. */
  prepare(root: string, agent: string): Promise<void>;
  /** Touches nothing yet. */
  open(root: string, context: MountContext): Mount;
}

export interface MountContext {
  team: string;
  log: Logger;
  limits: () => Limits;
}

/** Whatever a layout needs to find something again after a restart. The relay journals it as JSON, unread. */
export type Ticket = Record<string, string>;

export interface Mount {
  /** Where to look for changes. A layout with no outboxes takes outgoing mail from the remote members' places. */
  places(members: { local: string[]; remote: string[] }): Place[];

  /**
   * Accepts some of what waits in an outgoing place, oldest first, and refuses what is wrong in the tool's own way.
   * Acceptance is durable: until `conclude`, a crash makes this return the same message under the same id.
   */
  collect(member: string, intake: Intake): Promise<Collected>;
  /** Shows the sender how it went: once every copy is stored or failed, and again on a later failure. Safe to repeat. */
  conclude(ticket: Ticket, outcome: Outcome): Promise<void>;

  /** Prepares deliveries out of the agent's sight, durably enough for `fateOf`. One result for each, in order. */
  stage(agent: string, deliveries: Delivery[]): Promise<Staged[]>;
  /** Makes staged deliveries visible, in order, and durable. If it throws, the relay asks for each one's fate. */
  commit(agent: string, tickets: Ticket[]): Promise<void>;
  /** Whether `commit` reached a staged delivery, even if the agent has consumed it. Throws if it is too early to tell. */
  fateOf(agent: string, ticket: Ticket): Promise<'committed' | 'not committed' | 'unknown'>;
  /** Throws away everything staged for the agent. The relay has forgotten those tickets by then. */
  discardStaged(agent: string): Promise<void>;

  /** What the agent has done with delivered messages, by id. It leaves out those that are untouched. */
  observe(agent: string, delivered: ReadonlyMap<string, { ticket: Ticket }>): Promise<Progress[]>;

  /** Takes a delivered message back. False if the agent was quicker, and it is not to be taken from there. Safe to repeat. */
  withdraw?(agent: string, ticket: Ticket, options: { evenIfTaken: boolean }): Promise<boolean>;
}

/** A folder whose changes are worth a look. Hints may be lost: the relay also looks at every place on a timer. */
export type Place =
  { folder: string; holds: 'outgoing' | 'delivered'; member: string } | { folder: string; holds: 'agents' };

export interface Intake {
  newId: () => string;
  /** Whether the relay has an accepted message already, so that it need not be read again. */
  has: (id: string) => boolean;
}

export interface Accepted {
  id: string;
  draft: Draft;
  ticket: Ticket;
}

export interface Collected {
  accepted: Accepted[];
  /** Set when there is more to take, or a file to look at again, with no further hint. */
  againInMs?: number;
}

export interface Outcome {
  failures: { to: string; reason: string }[];
  /** The recipients whose copies are delivered or on their way. */
  others: string[];
}

export interface Delivery {
  message: Message;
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
  state: 'taken' | 'done';
  /** Nothing more can be learnt about it. */
  final: boolean;
}
