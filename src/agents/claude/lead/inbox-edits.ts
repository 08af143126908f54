// Changes to an inbox that the relay or the client may write at the same time.
import {
  IdentityCounts,
  type InboxEntry,
  inboxText,
} from '../../../layouts/claude-teams/files/inbox-file.js';
import { InboxReader } from '../../../layouts/claude-teams/files/inbox-reader.js';
import { replaceShared } from '../../../layouts/claude-teams/files/shared-file.js';
import { PostriderError } from '../../../core/errors.js';

async function change(path: string, changed: (entries: InboxEntry[]) => InboxEntry[]): Promise<void> {
  const reader = new InboxReader(path);
  for (;;) {
    const { version, entries, error = '' } = reader.read();
    if (!entries) throw new PostriderError('invalid', `${path} is not an inbox: ${error}`);
    const next = changed(entries);
    if (next.length === entries.length || (await replaceShared(path, inboxText(next), { version }))) return;
  }
}

function without(entries: InboxEntry[], identities: string[]): InboxEntry[] {
  const unwanted = new IdentityCounts(identities);
  return entries.filter(({ identity }) => !unwanted.take(identity));
}

export const identitiesOf = (entries: InboxEntry[]): string[] => entries.map(({ identity }) => identity);

export const removeEntries = (path: string, identities: string[]): Promise<void> =>
  change(path, (entries) => without(entries, identities));

/** Those that are there already are not added again. */
export const addEntries = (path: string, added: InboxEntry[]): Promise<void> =>
  change(path, (entries) => [...entries, ...without(added, identitiesOf(entries))]);

/** Moves these entries, or all that are unread. After a crash half way, repeating it adds none twice. */
export async function moveEntries(
  from: string,
  to: string,
  moved = new InboxReader(from).read().unread ?? [],
): Promise<void> {
  if (moved.length === 0) return;
  await addEntries(to, moved);
  await removeEntries(from, identitiesOf(moved));
}
