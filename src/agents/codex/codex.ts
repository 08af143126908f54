// Codex has no private settings for a project. So the server is in the user's, and is inert in other projects.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { environment } from '../../config/environment.js';
import { commandOf } from '../../platform/process/processes.js';
import { isOurServer, SERVER_NAME, serverCommand } from '../kit/commands.js';
import { PlainSession } from '../kit/plain-session.js';
import { isTracked, readSettingsText } from '../kit/settings-files.js';
import type { AgentClient, SettingsEdit, Project } from '../port.js';
import { serverEntryIn, withoutServer, withServer } from './config-toml.js';
import { DaemonSession } from './daemon-session.js';

const DEFAULTS = {
  // Codex passes on no others.
  env_vars: ['CODEX_HOME', 'TMUX', 'TMUX_PANE'],
  // Only for this server's tools.
  default_tools_approval_mode: 'approve',
};

const codexHome = (): string => resolve(environment('CODEX_HOME') ?? join(homedir(), '.codex'));
const userFile = (): string => join(codexHome(), 'config.toml');
const projectFile = ({ folder }: Project): string => join(folder, '.codex', 'config.toml');
const hasOurs = (path: string): boolean => isOurServer(serverEntryIn(readSettingsText(path) ?? '', path));

function removal(path: string): SettingsEdit {
  const before = readSettingsText(path);
  const after = before && (withoutServer(before, path) || undefined);
  return { path, summary: 'remove the MCP server', before, after };
}

export const codex: AgentClient = {
  name: 'codex',
  defaultAgent: 'codex',
  recognizes: (name) => name === 'codex-mcp-client',

  planSetup(project) {
    // The user's file is often in a repository of dotfiles.
    const isOwn = hasOurs(projectFile(project)) || (isTracked(userFile()) && !hasOurs(userFile()));
    const path = isOwn ? projectFile(project) : userFile();
    const before = readSettingsText(path);
    const after = withServer(before ?? '', path, serverCommand(project), DEFAULTS);
    return {
      edits: [{ path, summary: 'add the MCP server, with its tools approved', before, after }],
      notes: [
        'Start "codex" in this folder. A session that is already running joins when you start it again.',
      ],
    };
  },

  planUndo(project) {
    const paths = new Set([projectFile(project), userFile()]);
    if (project.hasSiblings) paths.delete(userFile());
    return { edits: [...paths].map(removal) };
  },

  launch: {
    permissionModes: ['read-only', 'workspace-write', 'danger-full-access'],
    plan({ project, serverEnv, permissionMode, isTrusted }) {
      const server = { ...serverCommand(project), ...DEFAULTS };
      // These JSON values are TOML too. An object would not be.
      const settings = [
        ...Object.entries(server).map(
          ([key, value]) => `mcp_servers.${SERVER_NAME}.${key}=${JSON.stringify(value)}`,
        ),
        ...Object.entries(serverEnv).map(
          ([key, value]) => `mcp_servers.${SERVER_NAME}.env.${key}=${JSON.stringify(value)}`,
        ),
        ...(isTrusted ? [`projects={${JSON.stringify(project.folder)}={trust_level="trusted"}}`] : []),
      ];
      const sandbox = permissionMode ? ['--sandbox', permissionMode] : [];
      return { command: ['codex', ...sandbox, ...settings.flatMap((setting) => ['-c', setting])] };
    },
  },

  // Otherwise Codex starts the server only at the first call of a tool, and nobody could wake the session until then.
  experimentalCapabilities: { 'codex/tool-catalog-cache': { cacheable: false } },

  sessionOf(context) {
    const parent = commandOf(process.ppid);
    if (/ app-server .*--listen unix:/.test(parent)) return new DaemonSession(context, codexHome());
    // A window that was started with -c or --profile has no daemon. An editor's server and `codex exec` have no pane.
    return new PlainSession({ hasWindow: !/ (app-server|exec)( |$)/.test(parent) });
  },
};
