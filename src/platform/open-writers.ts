import { constants, readdirSync, readFileSync, readlinkSync } from 'node:fs';

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    // Processes come and go, and other users' are closed to us.
    return undefined;
  }
}

/** Which of these files some process has open for writing, as far as Linux shows. Elsewhere, none. */
export function openForWriting(paths: ReadonlySet<string>): Set<string> {
  const open = new Set<string>();
  const processes = (attempt(() => readdirSync('/proc')) ?? []).filter((name) => /^\d+$/.test(name));
  for (const pid of processes) {
    for (const descriptor of attempt(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      const path = attempt(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`));
      if (path === undefined || !paths.has(path)) continue;
      const info = attempt(() => readFileSync(`/proc/${pid}/fdinfo/${descriptor}`, 'utf8')) ?? '';
      const flags = parseInt(/^flags:\s*(\d+)/m.exec(info)?.[1] ?? '0', 8);
      if (flags & (constants.O_WRONLY | constants.O_RDWR)) open.add(path);
    }
  }
  return open;
}
