"""What the bot says to members and moderators, in Spanish."""

CONSENT = """\
Este grupo puede usar un programa que busca, en lo que escribes en él, señales de depresión, ansiedad, autolesión o \
ideas suicidas. Si encuentra alguna, avisa en privado al equipo de moderación, con tu nombre y un enlace al mensaje, \
para que una persona pueda ofrecerte ayuda. Ese aviso se envía por Telegram y queda en el chat de moderación. En el \
grupo nunca se dice nada sobre ti.

No es un diagnóstico ni un servicio de emergencia: puede equivocarse, y puede que nadie vea el aviso a tiempo.

Es voluntario. Si no aceptas, tus mensajes no se analizan y sigues en el grupo igual que ahora. Si aceptas, también \
pueden analizarse tus mensajes anteriores en el grupo."""
# Appended to the operator's text, so that they always match the settings.
STORAGE = {
    False: "Se guardan tu nombre, puntuaciones, alertas y notas de moderación, pero no el texto de tus mensajes.",
    True: "Se guardan tu nombre, puntuaciones, alertas y notas de moderación, y el texto de los mensajes que activan "
    "una alerta y de los que la siguen.",
}
RIGHTS = "Cuando quieras, escríbeme en privado /baja para retirarte y borrar tus datos, o /misdatos para recibirlos."
COMMANDS = {
    "start": "Leer en qué consiste",
    "acepto": "Aceptar que se analicen mis mensajes",
    "misdatos": "Recibir mis datos",
    "baja": "Retirarme y borrar mis datos",
}
ACCEPT_BUTTON = "Acepto"
CONSENT_GRANTED = "Has aceptado. Puedes retirarte cuando quieras: escríbeme /baja en privado."
CONSENT_OUTDATED = "Este texto ha cambiado. Escríbeme /start en privado para leer el actual."
WITHDRAWN = "Te has retirado. He borrado tus datos y ya no analizo tus mensajes. Para volver, escribe /start."
PARTICIPATION = {True: "Ahora mismo participas.", False: "Ahora mismo no participas: no analizo tus mensajes."}
HELP = "Soy un programa: nadie lee este chat. Si estás en peligro, llama ahora al número de emergencias de tu país."
RESOURCES_HEADING = "Dónde pedir ayuda:"
EXPORT_CAPTION = (
    "Estos son tus datos. Las puntuaciones son automáticas y no son un diagnóstico. "
    "Las notas de moderación puedes pedirlas a quien administra el grupo."
)

ACTION_BUTTONS = {"take": "🙋 La atiendo", "release": "Soltar", "confirmed": "✅ Confirmar", "dismissed": "✖️ Descartar"}
ACTION_RESULTS = {
    "take": "La atiendes tú.",
    "release": "Ya no la atiendes.",
    "confirmed": "Confirmada.",
    "dismissed": "Descartada.",
}
NOT_A_MODERATOR = "Solo pueden hacer esto quienes están en el chat de moderación."
MEMBERSHIP_UNKNOWN = "No he podido comprobar que estás en el chat de moderación. Inténtalo otra vez."
ALERT_CHANGED = "No se ha guardado: hay mensajes nuevos de esta persona. Léelos y decide en el aviso nuevo."
ALERT_CLOSED = "No se ha guardado: esta alerta ya tiene un veredicto."
ALERT_TAKEN = "Ya la atiende otra persona."
ALERT_ERASED = "Los datos de esta alerta se han borrado."
ALERT_SUPERSEDED = "Esta alerta ha cambiado: mira el aviso más reciente."

NOT_RECEIVING = "⚠️ {time}: el bot no está recibiendo los mensajes de Telegram. Mientras tanto no habrá alertas."
RECEIVING_AGAIN = "✅ {time}: el bot vuelve a recibir mensajes."
WAS_DOWN = "⚠️ El bot no ha leído mensajes entre {start} y {end}. Ahora está leyendo los pendientes."
UPDATES_EXPIRED = " Telegram solo los guarda 24 horas: los anteriores no se han analizado."
NO_MESSAGES = (
    "⚠️ El bot no ha recibido ningún mensaje de los grupos desde {start}. "
    "Si ha habido mensajes, hazlo administrador del grupo."
)
PRIVACY_MODE = (
    "⚠️ El modo de privacidad oculta al bot los mensajes de {chats}. Hazlo administrador para que haya alertas."
)
PRIVACY_MODE_OFF = (
    "✅ El modo de privacidad ya no afecta al bot. "
    "Si lo has desactivado en BotFather y el bot no es administrador, sácalo del grupo y vuelve a añadirlo."
)
NOT_IN_GROUP = "⚠️ El bot no está en {chats}, así que no habrá alertas de ese grupo. Vuelve a añadirlo."
IN_GROUP_AGAIN = "✅ El bot vuelve a estar en todos los grupos."
PUBLIC_CHAT = "⚠️ El chat de moderación {chats} es público. El bot no enviará alertas allí hasta que sea privado."
PRIVATE_CHAT_AGAIN = "✅ El chat de moderación vuelve a ser privado."
