"""The words in which Fun-ASR was trained to be asked. They are model inputs: every character counts."""

from collections.abc import Sequence

SYSTEM = "You are a helpful assistant."
SILENCE = b"/sil"  # what the model writes for a pause

NANO_LANGUAGES = {"zh": "中文", "en": "英文", "ja": "日文"}
LANGUAGES = NANO_LANGUAGES | {
    "ar": "阿拉伯语", "bg": "保加利亚语", "cs": "捷克语", "da": "丹麦语", "el": "希腊语", "et": "爱沙尼亚语",
    "fi": "芬兰语", "ga": "爱尔兰语", "hi": "印地语", "hr": "克罗地亚语", "hu": "匈牙利语", "id": "印尼语",
    "ko": "韩文", "lt": "立陶宛语", "lv": "拉脱维亚语", "ms": "马来语", "mt": "马耳他语", "nl": "荷兰语",
    "pl": "波兰语", "pt": "葡萄牙语", "ro": "罗马尼亚语", "sk": "斯洛伐克语", "sl": "斯洛文尼亚语", "sv": "瑞典语",
    "th": "泰语", "tl": "菲律宾语", "vi": "越南语", "yue": "粤语",
}  # fmt: skip

_HINTS_HEADING = (
    "请结合上下文信息，更加准确地完成语音转写任务。如果没有相关信息，我们会留空。\n\n\n**上下文信息：**\n\n\n"
)


def request_text(language: str | None, itn: bool, context: str, hotwords: Sequence[str]) -> str:
    """Return what the user's turn says before the audio."""
    hints = f"{context}\n" if context else ""
    if hotwords:
        hints += f"热词列表：[{', '.join(hotwords)}]\n"
    task = f"语音转写成{LANGUAGES[language]}" if language else "语音转写"
    if not itn:
        task += "，不进行文本规整"
    return f"{_HINTS_HEADING if hints else ''}{hints}{task}："
