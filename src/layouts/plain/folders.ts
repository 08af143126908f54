/** An agent's folders, as paths below `<mount>/<agent>`. */
export const FOLDERS = {
  outbox: ['outbox'],
  outboxTemporary: ['outbox', 'tmp'],
  sent: ['sent'],
  failed: ['failed'],
  new: ['inbox', 'new'],
  inProcess: ['inbox', 'in_process'],
  completed: ['inbox', 'completed'],
  // The relay's own are inside the agent's folder, which may be a disk of its own: a rename cannot cross disks.
  staging: ['.postrider', 'staging'],
} as const;

export const ATTACHMENTS = 'attachments';

/** One for each team: a folder that is mounted anew must not send one team's pending mail to another. */
export const acceptedFolderOf = (team: string): string[] => ['.postrider', 'accepted', team];

/** A file's name, cut short if need be, so that an id and `.err` still fit in 255 bytes. */
export function truncatedName(name: string): string {
  let stem = name.slice(0, -'.json'.length);
  while (Buffer.byteLength(stem) > 190) stem = stem.replace(/.$/su, '');
  return stem + name.slice(-'.json'.length);
}

/** Another name for a file whose own is taken. */
export function withId(name: string, id: string): string {
  return `${name.slice(0, -'.json'.length)}.${id}.json`;
}
