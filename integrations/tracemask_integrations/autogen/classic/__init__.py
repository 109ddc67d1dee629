"""The classic API: `ConversableAgent` and `GroupChat` of the `autogen` module."""

from importlib.util import find_spec

from tracemask.adapter import Adapter, Parts
from tracemask_integrations.autogen import speech
from tracemask_integrations.autogen.classic import chats, models, tools, turns
from tracemask_integrations.autogen.classic.runner import runner

CLASSIC = Adapter(
    seams=[*turns.SEAMS, *tools.SEAMS, *models.SEAMS, *chats.SEAMS],
    # The other two have the module in their old versions only.
    packages=["autogen", "ag2", "pyautogen"] if find_spec("autogen") else ["autogen"],
    parts={
        **speech.PARTS,
        "autogen.agentchat.chat:ChatResult": Parts(
            content=("chat_history", "summary"), generated=("chat_id", "cost"), answer=chats.answer
        ),
        "autogen.agentchat.group.reply_result:ReplyResult": Parts(
            content=("message", "context_variables"), steering=("target",)
        ),
        "autogen.agentchat.group.targets.transition_target:TransitionTarget": Parts(
            steering=("agent_name",)
        ),
        "autogen.coding.base:CodeResult": Parts(
            content=("output", "exit_code"), generated=("code_file",)
        ),
        f"{tools.__name__}:Outcome": Parts(content=("content", "context"), body="content"),
    },
    runner=runner,
)
