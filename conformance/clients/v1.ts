import * as acp from "@agentclientprotocol/sdk";
import { type Story, TITLE } from "./story.ts";

const { agent, client } = acp.methods;

export async function drive(stream: acp.Stream, story: Story): Promise<void> {
  const app = acp
    .client({ name: "sdk-client" })
    .onNotification(client.session.update, ({ params }) => story.saw(params.update.sessionUpdate))
    .onNotification(client.auth.statusUpdate, () => story.saw("auth/status_update"))
    .onRequest(client.session.requestPermission, ({ params }) => story.allow(params.options))
    .onRequest(client.elicitation.create, () => story.decline());

  await app.connectWith(stream, async (peer) => {
    await peer.request(agent.initialize, {
      protocolVersion: acp.PROTOCOL_VERSION,
      clientCapabilities: {
        session: { notices: {}, compaction: {} },
        plan: {},
        subagents: {},
        elicitation: { form: {} },
        auth: { terminal: true },
      },
    });
    await peer.request(agent.auth.status, {});
    const place: acp.NewSessionRequest = { cwd: process.cwd(), mcpServers: [] };
    const { sessionId } = await peer.request(agent.session.new, place);
    await peer.request(agent.session.setConfigOption, { sessionId, configId: "mode", value: "ask" });
    const prompt = async (text: string): Promise<void> => {
      const ended = peer.request(agent.session.prompt, { sessionId, prompt: [{ type: "text", text }] });
      story.stops.push(await ended.then(({ stopReason }) => stopReason, () => "error"));
    };

    await story.tell(prompt, () => void peer.notify(agent.session.cancel, { sessionId }));

    await peer.request(agent.session.setTitle, { sessionId, title: TITLE });
    await peer.request(agent.session.close, { sessionId });
    story.onText = () => (story.replayed += 1);
    await peer.request(agent.session.load, { sessionId, ...place });
    story.titles = (await peer.request(agent.session.list, {})).sessions.map(({ title }) => title);
    await peer.request(agent.session.delete, { sessionId });
  });
}
