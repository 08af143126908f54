// Opens a session with POSTRIDER_TOKEN, prints its name, and keeps it until the process is killed.
import { Postrider } from 'postrider';

const { agent } = await new Postrider().openSession(JSON.parse(process.argv[2]));
console.log(JSON.stringify({ agent }));
