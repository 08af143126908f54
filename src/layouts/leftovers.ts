const LEFTOVERS = [
  // Hidden files, which include Vim's swap files, Emacs's locks and macOS's `._` files.
  /^\./,
  /~$|^~\$|^#.*#$/s,
  /\.(sw[a-p]|bak|orig|rej|te?mp|save(\.\d+)?|part|crswap|crdownload)$/i,
  /___jb_(tmp|old|bak)___$/,
  // The losing side of a conflict, from Syncthing, and from Dropbox or Nextcloud.
  /\.sync-conflict-|conflicted copy /i,
];

/** Whether an editor or a file synchronizer left this file or folder. It is never mail, and never an agent. */
export function isLeftover(name: string): boolean {
  return LEFTOVERS.some((pattern) => pattern.test(name));
}
