const LEFTOVERS = [
  // Hidden files, which include Vim's swap files, Emacs's locks and macOS's `._` files.
  /^\./,
  /~$|^~\$|^#.*#$/s,
  /\.(sw[a-p]|bak|orig|rej|te?mp|save(\.\d+)?|part|crswap|crdownload|!sync)$/i,
  /___jb_(tmp|old|bak)___$/,
  // What Windows and macOS put in any folder.
  /^(desktop\.ini|thumbs\.db|icon\r)$/i,
];

/** Each is narrow enough to spare a name such as `merge_conflict-2.json`. */
const CONFLICT_COPIES = [
  // Syncthing
  /\.sync-conflict-/,
  // Dropbox, Nextcloud and ownCloud
  /conflicted copy[ )]|\((case|selective sync|unicode encoding|whitespace) conflict( \d+)?\)|\(case clash from /i,
  // Dropbox in other languages
  /\(.*(in Konflikt stehende Kopie|copie en conflit|copia (en conflicto|conflictiva|in conflitto)|cópia em conflito|競合コピー).*\d{4}-\d\d-\d\d/i,
  // Older ownCloud and Nextcloud
  /_conflict(_.+)?-\d{8}-\d{6}/,
  // Seafile
  /\(SFConflict /,
  // Resilio Sync, and rclone's bisync
  /\.Conflict\d*(\.[^.]+)?$|\.conflict\d+(\.[^.]+)?$/,
  // pCloud and Google Drive
  /[([]conflicted( \d+)?[)\]]|\[Conflict( \d+)?\]/,
  // Synology Drive
  /_[A-Z][a-z]{2}-\d\d-\d{4,6}-\d{4}_[A-Za-z]*Conflict/,
  // The OneDrive client for Linux
  /-safeBackup-\d{4}/,
];

/** Whether a file synchronizer has surely given this name to the losing side of a conflict. */
export function isConflictCopy(name: string): boolean {
  return CONFLICT_COPIES.some((pattern) => pattern.test(name));
}

/** Whether an editor or a file synchronizer left this file or folder. It is never mail, and never an agent. */
export function isLeftover(name: string): boolean {
  return LEFTOVERS.some((pattern) => pattern.test(name)) || isConflictCopy(name);
}

/**
 * The file of which this may be a conflict copy. OneDrive adds a computer's name, and iCloud and Google Drive a
 * number. People and scripts name files so too, so the name alone proves nothing.
 */
export function possibleOriginalOf(name: string): { name: string; isNumbered: boolean } | undefined {
  const [, stem, number, ending = ''] =
    /^(.+?)(?:( \d+| \(\d+\))|-(?:DESKTOP|LAPTOP)-[A-Z\d]{7,8}(?:-\d+)?)(\.\w+)$/s.exec(name) ?? [];
  return stem === undefined ? undefined : { name: stem + ending, isNumbered: number !== undefined };
}
