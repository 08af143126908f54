// OpenCode loads every file in the user's plugins folder, so one file of ours connects it, and no settings change.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { environment } from '../../config/environment.js';
import { PostriderError } from '../../core/errors.js';
import { fieldsIn } from '../../core/text/json-text.js';
import { serverCommand } from '../kit/commands.js';
import { PlainSession } from '../kit/plain-session.js';
import { readSettingsText, wholeFile } from '../kit/settings-files.js';
import type { AgentClient, Project } from '../port.js';
import { SOCKET_VARIABLE } from './plugin-channel.js';
import { PluginSession } from './plugin-session.js';

const SETTINGS_VARIABLE = 'OPENCODE_CONFIG_CONTENT';
const HEADING = '// Written by "postrider setup opencode".';

function pluginPath(): string {
  const settings = environment('XDG_CONFIG_HOME') ?? join(homedir(), '.config');
  return resolve(settings, 'opencode', 'plugins', 'postrider.js');
}

function isSomebodyElses(path: string): boolean {
  const text = readSettingsText(path) ?? '';
  return text.trim() !== '' && !text.startsWith(HEADING);
}

/** The plugin's code stays in the package, so an upgrade needs no new set-up. */
function loaderFor(project: Project): string {
  const { command, args } = serverCommand(project);
  const code = resolve(project.postrider.at(-1) ?? '', '../../agents/opencode/plugin.js');
  return `${HEADING} It does nothing in projects that were not set up.
import { existsSync } from 'node:fs';

const code = ${JSON.stringify(code)};
const server = ${JSON.stringify([command, ...args])};

export const Postrider = async (input) => (existsSync(code) ? (await import(code)).hooksFor(input, server) : {});
`;
}

export const opencode: AgentClient = {
  name: 'opencode',
  defaultAgent: 'opencode',
  recognizes: (name) => name === 'opencode',

  planSetup(project) {
    const path = pluginPath();
    if (isSomebodyElses(path))
      throw new PostriderError('already_exists', `"postrider setup" did not write ${path}. Rename it first`);
    return {
      edits: [wholeFile(path, 'add the plugin, which starts the MCP server and wakes', loaderFor(project))],
      notes: [
        'Start "opencode" in this folder. A window that is already open joins when you start it again.',
      ],
    };
  },

  planUndo({ hasSiblings }) {
    const path = pluginPath();
    return {
      edits: hasSiblings || isSomebodyElses(path) ? [] : [wholeFile(path, 'remove the plugin', undefined)],
    };
  },

  launch: {
    permissionModes: ['default', 'auto'],
    plan({ project, folder, permissionMode }) {
      const path = join(folder, 'postrider.js');
      const own = fieldsIn(environment(SETTINGS_VARIABLE) ?? '{}');
      const plugin = [own.plugin ?? [], pathToFileURL(path).href].flat();
      return {
        command: ['opencode', ...(permissionMode === 'auto' ? ['--auto'] : [])],
        env: { [SETTINGS_VARIABLE]: JSON.stringify({ ...own, plugin }) },
        files: { [path]: loaderFor(project) },
      };
    },
  },

  sessionOf({ log }) {
    const socket = environment(SOCKET_VARIABLE);
    // Without it, the user's own settings have started this server.
    return socket ? new PluginSession(socket, log) : new PlainSession({ hasWindow: true });
  },
};
