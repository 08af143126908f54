import type { SendKey } from '../broker/send-key-store.js';
import type { Session } from '../broker/team-link.js';
import { PostriderError } from '../core/errors.js';
import { idInGroup, newGroup } from '../core/message-id.js';
import { type Draft, messageFrom } from '../core/message.js';
import { EVERYONE, GATEWAY } from '../core/names.js';
import { digestOf, groupFrom } from '../identity/secrets.js';
import { allFinished } from '../platform/waiting.js';

export interface Sent {
  id: string;
  recipients: string[];
  duplicate: boolean;
}

/** Stores a copy for each recipient. A repeat with the same key stores only those that are still missing. */
export async function send(session: Session, draft: Draft, key: string | undefined): Promise<Sent> {
  const { from, to, kind, priority, replyTo, content } = draft;
  const digest = digestOf(to, kind, priority, replyTo, content.body, content.data);
  // With the digest in the id, another message under a key that the hub has forgotten is never taken for a repeat.
  const group = key === undefined ? newGroup() : groupFrom(from, key, digest);
  const keyName = key === undefined ? undefined : groupFrom(from, key);

  const { recipients, refusal } = await recipientsOf(session, draft);
  const use: SendKey = { digest, recipients, createdAt: new Date().toISOString() };
  const { sendKeys } = session;
  const earlier = keyName
    ? await (refusal ? sendKeys.find(keyName) : sendKeys.reserve(keyName, use))
    : undefined;
  if (refusal && !earlier) throw new PostriderError('not_found', refusal);
  if (earlier && earlier.digest !== digest) {
    throw new PostriderError('already_exists', 'That idempotency key was used for a different message');
  }

  const settled = earlier ?? use;
  const message = messageFrom(draft, { id: idInGroup(group, 0), ...settled });
  await allFinished(
    settled.recipients.map(async (recipient) => {
      if (!earlier || !(await isOnHub(session, recipient, group)))
        await session.mail.store(recipient, [message]);
    }),
  );
  return { id: message.id, recipients: settled.recipients, duplicate: earlier !== undefined };
}

async function recipientsOf(
  session: Session,
  { from, to }: Draft,
): Promise<{ recipients: string[]; refusal?: string }> {
  const needsNewest = to.some((name) => name === EVERYONE || !session.roster().agent(name));
  const roster = needsNewest ? await session.refreshRoster() : session.roster();
  const recipients = roster.recipientsOf(from, to);
  const unknown = recipients.find((name) => !roster.agent(name));
  if (unknown !== undefined) return { recipients, refusal: roster.whyNoRecipient(unknown) };
  return { recipients, refusal: recipients.length === 0 ? roster.whyNobody() : undefined };
}

async function isOnHub(session: Session, to: string, group: string): Promise<boolean> {
  const route = { to, origin: GATEWAY, group };
  // Mail first: it leaves the hub only after its receipt is there.
  for await (const { envelopes } of session.mail.find(route)) if (envelopes.length > 0) return true;
  return (await session.receipts.settledOn(route)).size > 0;
}
