import { z } from 'zod';
import { MINUTE } from '../../../core/text/duration.js';
import type { InboxEntry } from '../../../layouts/claude-teams/files/inbox-file.js';
import { InboxReader } from '../../../layouts/claude-teams/files/inbox-reader.js';
import { LEAD, type TeamPaths } from '../../../layouts/claude-teams/files/paths.js';
import { isStartedByClient, readConfig } from '../../../layouts/claude-teams/files/team-config.js';
import { controlIn, textIn } from '../../../layouts/claude-teams/outgoing/outgoing-entry.js';
import { identitiesOf, moveEntries, removeEntries } from './inbox-edits.js';

/** Only the client can answer these, with a dialog for its user. */
const REQUESTS = ['permission_request', 'sandbox_permission_request'];
/** After this, a request is only text, so that one whose sender has long gone does not wait for ever. */
const REQUEST_LIFE_MS = 60 * MINUTE;
/** The client's last poll is over by then. */
const LAST_POLL_MS = 1500;

const idsSchema = z.object({ id: z.string(), replyTo: z.string().optional() });

export interface LeadMessage {
  identity: string;
  from: string;
  body: string;
  id?: string;
  replyTo?: string;
}

function messageIn({ identity, fields }: InboxEntry): LeadMessage {
  const ids = idsSchema.safeParse(fields.postrider).data;
  return { identity, from: textIn(fields.from), body: textIn(fields.text), ...ids };
}

const isOpenRequest = (entry: InboxEntry): boolean =>
  REQUESTS.includes(textIn(controlIn(entry).type)) &&
  Date.now() - Date.parse(textIn(entry.fields.timestamp)) < REQUEST_LIFE_MS;

/**
 * The lead's two files. The relay writes to one that only we read. Local teammates write to the client's own, which
 * the client polls exactly while one of them is alive, and which is ours at other times. So no entry has two readers.
 */
export class LeadInbox {
  readonly #paths: TeamPaths;
  readonly #delivered: InboxReader;
  readonly #clients: InboxReader;
  /** With `--as`, the inbox of the lead's name in the team. A relay of an earlier release delivers there. */
  readonly #byTeamName: InboxReader;
  #teammates: string[] = [];
  #polledUntil = -Infinity;

  constructor(paths: TeamPaths) {
    this.#paths = paths;
    this.#delivered = new InboxReader(paths.deliveriesOf(LEAD));
    this.#clients = new InboxReader(paths.inboxOf(LEAD));
    this.#byTeamName = new InboxReader(paths.inboxOf(paths.lead));
  }

  /** What is ours to hand over, oldest first. */
  messages(): LeadMessage[] {
    this.#readTeammates();
    const delivered = this.#delivered.current().unread ?? [];
    return [
      ...this.#ownByTeamName().flatMap((inbox) => inbox.current().unread ?? []),
      ...this.#leftByClient().filter(({ fields }) => fields.from !== LEAD),
      ...delivered.filter((entry) => !this.#isForClient(entry)),
    ].map(messageIn);
  }

  /** Requests that the client cannot show, because it does not poll. */
  unshownRequests(): LeadMessage[] {
    if (this.#teammates.length > 0) return [];
    return (this.#delivered.current().unread ?? []).filter(isOpenRequest).map(messageIn);
  }

  /** Gives a client that polls what only it can act on, and drops the lead's notes to itself of its own claims. */
  async sort(): Promise<void> {
    this.#readTeammates();
    const own = this.#leftByClient().filter(({ fields }) => fields.from === LEAD);
    if (own.length > 0) await removeEntries(this.#clients.path, identitiesOf(own));
    if (this.#teammates.length === 0) return;
    const forClient = (this.#delivered.current().unread ?? []).filter((entry) => this.#isForClient(entry));
    await moveEntries(this.#delivered.path, this.#clients.path, forClient);
  }

  /** The relay then reports them as taken. Safe to repeat. */
  async remove(identities: string[]): Promise<void> {
    for (const { path } of [this.#delivered, this.#clients, ...this.#ownByTeamName()])
      await removeEntries(path, identities);
  }

  /** A teammate that the lead has started may run on another host, and the client must see it shut down. */
  #isForClient(entry: InboxEntry): boolean {
    const isOwnTeammate = this.#teammates.includes(textIn(entry.fields.from));
    return isOpenRequest(entry) || (isOwnTeammate && controlIn(entry).type !== undefined);
  }

  #ownByTeamName(): InboxReader[] {
    return [LEAD, ...this.#teammates].includes(this.#paths.lead) ? [] : [this.#byTeamName];
  }

  #leftByClient(): InboxEntry[] {
    const isPolled = this.#teammates.length > 0 || performance.now() < this.#polledUntil;
    return isPolled ? [] : (this.#clients.current().unread ?? []);
  }

  #readTeammates(): void {
    if (this.#teammates.length > 0) this.#polledUntil = performance.now() + LAST_POLL_MS;
    const started = readConfig(this.#paths.config)?.members.filter(isStartedByClient);
    if (started) this.#teammates = started.flatMap(({ name }) => (name === LEAD ? [] : name));
  }
}
