// The services listen on 0.0.0.0. Where we may make a network namespace, that is loopback and nothing else.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';

/** Returns what turns a command and its options into the same within the namespace. It lasts for one test. */
export async function ownNetwork() {
  const holder = spawn('unshare', ['--net', 'sh', '-ec', 'ip link set lo up; echo; exec cat']);
  const isMade = await Promise.race([
    once(holder.stdout, 'data').then(() => true),
    once(holder, 'close').then(
      () => false,
      () => false,
    ),
  ]);
  if (!isMade) return (command, options) => [command, options];
  onTestFinished(() => void holder.stdin.end());
  return (command, { uid = 0, gid = 0, ...options }) => [
    ['nsenter', `--target=${holder.pid}`, '--net', `--setuid=${uid}`, `--setgid=${gid}`, ...command],
    options,
  ];
}
