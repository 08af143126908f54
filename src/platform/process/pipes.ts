// Node gives a child sockets for its standard streams, and Linux cannot open those as /dev/stdin or /dev/stdout.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, existsSync, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { createInterface } from 'node:readline';

/** Node cannot make a pipe. So a shell makes three, and holds them while we open their ends through /proc. */
const SCRIPT = `
hold() { exec 5<&0; read -r pid rest </proc/self/stat; echo "$pid" >&4; read -r over <&3; }
exec 3<&0 4>&1
: | hold | hold | hold`;

interface StandardPipes {
  /** For the child's `stdio`. Close them once it has started. */
  theirs: number[];
  stdin: Socket;
  stdout: Socket;
  stderr: Socket;
}

/** Undefined on a system without /proc, such as macOS, where sockets do as well. */
export async function standardPipes(): Promise<StandardPipes | undefined> {
  if (!existsSync('/proc/self/stat')) return undefined;
  const shell = spawn('/bin/sh', ['-c', SCRIPT], {
    detached: true,
    env: {},
    stdio: ['pipe', 'pipe', 'ignore'],
  });
  await once(shell, 'spawn');
  const ends: number[] = [];
  try {
    for await (const pid of createInterface(shell.stdout)) {
      for (const mode of [constants.O_RDONLY, constants.O_WRONLY])
        ends.push(openSync(`/proc/${pid}/fd/5`, mode));
      if (ends.length === 6) return assigned(ends);
    }
    throw new Error('a shell could not make its pipes');
  } catch (error) {
    ends.forEach(closeSync);
    throw error;
  } finally {
    shell.stdin.destroy();
    shell.stdout.destroy();
  }
}

function assigned(ends: number[]): StandardPipes {
  const [inRead = -1, inWrite, outRead, outWrite = -1, errRead, errWrite = -1] = ends;
  return {
    theirs: [inRead, outWrite, errWrite],
    stdin: new Socket({ fd: inWrite, readable: false }),
    stdout: new Socket({ fd: outRead, writable: false }),
    stderr: new Socket({ fd: errRead, writable: false }),
  };
}
